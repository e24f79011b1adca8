import type { Directory } from '../directory.js';
import { Damage, dataDamaged } from '../errors.js';
import type { Manifest } from './manifest.js';
import { isPosition } from '../position.js';
import { frameBytes, lastIndexOf, scanSegment } from './segment-format.js';
import { segmentFiles, type Segment } from './segments.js';
import type { LogRecord, Position } from '../types.js';

export interface StoredSegment {
  readonly name: string;
  /** Its length is that of `records`. */
  readonly segment: Segment;
  readonly bytes: Buffer;
  /** The records up to the first damage, including those before the log's base. */
  readonly records: readonly LogRecord[];
  /** It was still being appended to. */
  readonly isOpen: boolean;
  readonly synced: number;
  /** False if its last write was torn, or was completed and has been lost since. Nothing here tells which. */
  readonly isWhole: boolean;
  readonly committed: Position;
  readonly damage: Damage | undefined;
}

/** Reads and checks the log one segment at a time, and goes on after a damaged one. Changes nothing. */
export async function* readSegments(
  directory: Directory,
  { base, segments, lastIsOpen }: Manifest,
): AsyncGenerator<StoredSegment> {
  let lastIndex = base.index;
  /** Unknown after damage. */
  let next: number | undefined = base.index + 1;
  for (const stated of segments) {
    const name = segmentFiles.name(stated.number);
    const path = directory.pathOf(name);
    const isOpen = lastIsOpen && stated === segments.at(-1);
    let damage: Damage | undefined;
    const bytes = await directory.readAll(name).catch((error: unknown) => {
      if (!(error instanceof Damage)) throw error;
      damage = error;
      return Buffer.alloc(0);
    });
    const scan = scanSegment(isOpen ? bytes : bytes.subarray(0, stated.length), stated.salt);
    const synced = isOpen ? scan.synced : stated.length;

    const records: LogRecord[] = [];
    let offset = 0;
    for (const record of scan.records) {
      if (!isPosition(record)) {
        damage = dataDamaged(path, `has an impossible term or index at byte ${offset}`, {
          offset,
          index: next,
        });
        break;
      }
      if (lastIndexOf(record) > base.index) {
        if (next !== undefined && record.index !== next) {
          damage = dataDamaged(path, `has index ${record.index} where ${next} should be`, {
            offset,
            index: next,
          });
          break;
        }
        lastIndex = lastIndexOf(record);
        next = lastIndex + 1;
      }
      records.push(record);
      offset += frameBytes(record);
    }
    if (scan.intact < synced) {
      const problem = bytes.length < synced ? 'is cut short' : 'fails its checksum';
      const last = records.at(-1);
      const index = last ? lastIndexOf(last) + 1 : next;
      damage ??= dataDamaged(path, `${problem} at byte ${offset}, within ${synced} synced bytes`, {
        offset,
        index,
      });
    }
    if (damage) next = undefined;
    const segment = { ...stated, length: offset, lastIndex };
    const isWhole = !isOpen || scan.isWhole;
    yield { name, segment, bytes, records, isOpen, synced, isWhole, committed: scan.committed, damage };
  }
}

export function checkSnapshotReaches(directory: Directory, base: Position, snapshot: Position): void {
  if (base.index <= snapshot.index) return;
  throw dataDamaged(
    directory.path,
    `has lost a snapshot file: the log continues after index ${base.index}, and no snapshot reaches that far`,
  );
}
