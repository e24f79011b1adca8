import type { Env } from '../../core/env.js';
import { writeFully, type Directory } from '../directory.js';
import { checkSnapshotReaches, readSegments } from './log-reader.js';
import { readManifest } from './manifest.js';
import { laterOf } from '../position.js';
import { lastIndexOf } from './segment-format.js';
import { segmentFiles, Segments, type Layout } from './segments.js';
import type { LogRecord, Position } from '../types.js';

export interface LogContents {
  readonly base: Position;
  readonly records: LogRecord[];
}

/** The end of a segment that was still open when its process died. */
interface Tail {
  readonly name: string;
  /** The intact records of the last write, which may never have been synced, and where they start. */
  readonly unsynced: Buffer;
  readonly start: number;
  readonly isWhole: boolean;
}

interface StoredLog {
  readonly layout: Layout;
  readonly records: LogRecord[];
  readonly tail: Tail | undefined;
}

/** Takes what `readLog` found, and leaves every segment closed. */
export async function recoverLog(
  env: Pick<Env, 'random' | 'log'>,
  directory: Directory,
  { layout, records, tail }: StoredLog,
  segmentBytes: number,
  snapshot: Position,
): Promise<LogContents & { segments: Segments }> {
  const named = new Set(layout.segments.map(({ number }) => number));
  for (const number of segmentFiles.numbersIn(await directory.list())) {
    if (!named.has(number)) await directory.discard(segmentFiles.name(number));
  }

  const segments = new Segments(directory, env.random, segmentBytes, layout);
  if (!contains({ base: layout.base, records }, snapshot)) {
    env.log.info({ snapshot }, 'discarding a log that the latest snapshot has overtaken');
    await segments.reset(snapshot);
    return { base: snapshot, records: [], segments };
  }
  if (tail) {
    if (!tail.isWhole)
      env.log.warn(
        { file: directory.pathOf(tail.name) },
        'The log ends in a torn or damaged write. What it held is taken from the other voters, if there are any.',
      );
    await makeDurable(directory, tail);
    await segments.finishLastSegment();
  }
  return { base: layout.base, records, segments };
}

const contains = ({ base, records }: LogContents, { term, index }: Position): boolean =>
  base.index === index
    ? base.term === term
    : records.some((record) => lastIndexOf(record) === index && record.term === term);

/** Checks everything and changes nothing, so a damaged log stays as it was found. */
export async function readLog(directory: Directory, snapshot: Position): Promise<StoredLog> {
  const manifest = await readManifest(directory);
  const { base, nextNumber, mayBeShort, committed } = manifest;
  const layout: Layout = {
    base: { ...base },
    nextNumber,
    segments: [],
    mayBeShort,
    committed: { ...committed },
  };
  const records: LogRecord[] = [];
  let tail: Tail | undefined;

  for await (const { damage, name, segment, bytes, isOpen, synced, isWhole, ...found } of readSegments(
    directory,
    manifest,
  )) {
    if (damage) throw damage;
    for (const record of found.records) if (lastIndexOf(record) > layout.base.index) records.push(record);
    layout.segments.push(segment);
    layout.mayBeShort ||= !isWhole;
    layout.committed = laterOf(layout.committed, found.committed);
    if (isOpen) tail = { name, unsynced: bytes.subarray(synced, segment.length), start: synced, isWhole };
  }
  checkSnapshotReaches(directory, layout.base, snapshot);
  return { layout, records, tail };
}

/**
 * What a dead process wrote may be only in the page cache. A sync alone is not enough: after a failed
 * one, Linux keeps the pages readable but no longer means to write them.
 */
function makeDurable(directory: Directory, { name, unsynced, start }: Tail): Promise<void> {
  return directory.withFile(name, 'update', async (file) => {
    await writeFully(file, start, [unsynced]);
    await file.sync();
  });
}
