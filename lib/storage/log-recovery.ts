import type { Env } from '../core/env.js';
import { writeFully, type Directory } from './directory.js';
import { checkSnapshotReaches, readSegments } from './log-reader.js';
import { readManifest } from './manifest.js';
import { lastIndexOf } from './segment-format.js';
import { segmentFiles, Segments, type Layout } from './segments.js';
import type { LogRecord, Position } from './types.js';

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
  readonly torn: boolean;
}

interface StoredLog {
  readonly layout: Layout;
  readonly records: LogRecord[];
  readonly tail: Tail | undefined;
}

/** Checks everything before it changes anything, so a damaged log stays as it was found. */
export async function recoverLog(
  env: Pick<Env, 'random' | 'log'>,
  directory: Directory,
  segmentBytes: number,
  snapshot: Position,
): Promise<LogContents & { segments: Segments }> {
  const { layout, records, tail } = await readLog(directory);
  checkSnapshotReaches(directory, layout.base, snapshot);

  const named = new Set(layout.segments.map(({ number }) => number));
  for (const number of segmentFiles.numbersIn(await directory.list())) {
    if (!named.has(number)) await directory.remove(segmentFiles.name(number));
  }

  const segments = new Segments(directory, env.random, segmentBytes, layout);
  if (!contains({ base: layout.base, records }, snapshot)) {
    env.log.info({ snapshot }, 'discarding a log that the latest snapshot has overtaken');
    await segments.reset(snapshot);
    return { base: snapshot, records: [], segments };
  }
  if (tail) {
    if (tail.torn)
      env.log.warn({ file: directory.pathOf(tail.name) }, 'dropping a torn write at the end of the log');
    await makeDurable(directory, tail);
    await segments.finishLastSegment();
  }
  return { base: layout.base, records, segments };
}

const contains = ({ base, records }: LogContents, { term, index }: Position): boolean =>
  base.index === index
    ? base.term === term
    : records.some((record) => lastIndexOf(record) === index && record.term === term);

async function readLog(directory: Directory): Promise<StoredLog> {
  const manifest = await readManifest(directory);
  const layout: Layout = { base: { ...manifest.base }, nextNumber: manifest.nextNumber, segments: [] };
  const records: LogRecord[] = [];
  let tail: Tail | undefined;

  for await (const { damage, name, segment, bytes, isOpen, synced, torn, ...found } of readSegments(
    directory,
    manifest,
  )) {
    if (damage) throw damage;
    for (const record of found.records) if (lastIndexOf(record) > layout.base.index) records.push(record);
    layout.segments.push(segment);
    if (isOpen) tail = { name, unsynced: bytes.subarray(synced, segment.length), start: synced, torn };
  }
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
