import { QuorateError } from '../core/errors.js';
import type { VariantOf } from '../core/schema.js';
import { variantCodec } from '../wire/codec.js';
import { FRAME_PREFIX_BYTES, FrameReader, MAX_FRAME_BODY_BYTES, sealFrame } from '../wire/frame.js';
import type { SnapshotReader, SnapshotWriter, Storage } from './types.js';

/* A backup is a line that names the format, then checksummed frames: a head, a snapshot's chunks, and an end. */

const FORMAT_VERSION = 2;
const SIGNATURE = 'quorate backup ';
const FIRST_LINE = Buffer.from(`${SIGNATURE}${FORMAT_VERSION}\n`);

/** A backup holds no term, so its snapshot gets this one. */
export const RESTORED_TERM = 1;

/** The frames of a backup. Nothing in them depends on the consensus protocol. */
const parts = {
  head: { id: 'string', index: 'long', time: 'long', foundedAt: 'long' },
  chunk: { bytes: 'bytes' },
  end: { chunks: 'long' },
} as const;

type Part = VariantOf<typeof parts>;
export type BackupHead = Omit<VariantOf<typeof parts, 'head'>, 'type'>;

const codec = variantCodec(parts);
const frameOf = (part: Part): Buffer[] => sealFrame(Buffer.alloc(FRAME_PREFIX_BYTES), codec.encode(part));

const damaged = (problem: string): QuorateError =>
  new QuorateError('BAD_BACKUP', `This backup cannot be restored: ${problem}. Nothing was written.`);

/** Streams a snapshot as a backup. The caller must read it to its end or call `return`, which releases the snapshot. */
export async function* backupOf(head: BackupHead, snapshot: SnapshotReader): AsyncGenerator<Buffer> {
  try {
    yield Buffer.concat([FIRST_LINE, ...frameOf({ type: 'head', ...head })]);
    let count = 0;
    for (let chunks; (chunks = await snapshot.nextChunks()).length > 0; count += chunks.length) {
      yield Buffer.concat(chunks.flatMap((bytes) => frameOf({ type: 'chunk', bytes })));
    }
    yield Buffer.concat(frameOf({ type: 'end', chunks: count }));
  } finally {
    await snapshot.close();
  }
}

function checkFirstLine(line: Buffer): void {
  const version = Number(new RegExp(`^${SIGNATURE}([1-9][\\d\\n])$`).exec(line.toString('latin1'))?.[1]);
  if (version <= FORMAT_VERSION) return;
  if (Number.isNaN(version)) {
    throw damaged('it is not a Quorate backup, or has been compressed or changed as text');
  }
  throw new QuorateError(
    'FORMAT_TOO_NEW',
    'A newer release wrote this backup. Restore it with that release.',
  );
}

async function* partsOf(source: AsyncIterable<Uint8Array>): AsyncGenerator<Part[]> {
  const frames = new FrameReader(MAX_FRAME_BODY_BYTES);
  let line = Buffer.alloc(0);
  for await (const piece of source) {
    if (!(piece instanceof Uint8Array))
      throw damaged('it was read as text. Open the stream with no encoding');
    const lacking = FIRST_LINE.length - line.length;
    line = Buffer.concat([line, piece.subarray(0, lacking)]);
    if (line.length < FIRST_LINE.length) continue;
    checkFirstLine(line);
    const found: (Part | undefined)[] = [];
    const rest = Buffer.from(piece.buffer, piece.byteOffset, piece.length).subarray(lacking);
    const problem = frames.push(rest, (body) => found.push(codec.decode(body)));
    if (problem || found.includes(undefined))
      throw damaged(`it has ${problem ?? 'a part that cannot be read'}`);
    yield found as Part[];
  }
}

/**
 * Installs a backup as the snapshot of an empty member. It takes effect only once all of it has been read and checked.
 */
export async function restoreBackup(
  storage: Storage,
  source: AsyncIterable<Uint8Array>,
  metaOf: (head: BackupHead) => Buffer,
): Promise<void> {
  if (storage.log.last.index > 0 || storage.commitMark.read()) {
    throw new QuorateError(
      'DATA_DIR_MISMATCH',
      'This member already has data, and a restore never overwrites any. Restore into an empty data_dir, or connect without "restore".',
    );
  }
  let writer: SnapshotWriter | undefined;
  let count = 0;
  let stated: number | undefined;
  try {
    for await (const found of partsOf(source)) {
      const chunks: Buffer[] = [];
      for (const part of found) {
        if (stated !== undefined || (part.type === 'head') !== (writer === undefined))
          throw damaged('its parts are out of order');
        if (part.type === 'head' && part.index < 1) throw damaged(`it claims the log index ${part.index}`);
        if (part.type === 'head')
          writer = storage.snapshots.create({ term: RESTORED_TERM, index: part.index }, metaOf(part));
        else if (part.type === 'chunk') chunks.push(part.bytes);
        else stated = part.chunks;
      }
      count += chunks.length;
      if (chunks.length > 0) await writer?.write(chunks);
    }
    if (!writer || stated !== count) throw damaged('it is cut short');
  } catch (error) {
    await writer?.abort();
    throw error;
  }
  storage.log.reset((await writer.commit()).position);
}
