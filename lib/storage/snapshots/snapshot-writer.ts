import type { DiskFile } from '../../core/disk.js';
import { QuorateError } from '../../core/errors.js';
import { writeFully, type Directory } from '../directory.js';
import { diskFailure } from '../errors.js';
import { SerialQueue } from '../../util/serial-queue.js';
import { endingAt, FRAME_HEADER_BYTES, frameHeader, headingCodec } from './snapshot-format.js';
import type { SnapshotInfo, SnapshotWriter } from '../types.js';

/** One sync of a whole large snapshot would hold up the log's syncs, which share the device. */
const UNSYNCED_BYTES_MAX = 8 * 1024 * 1024;

export interface SnapshotFileOwner {
  /** Takes over the temporary file, which is complete and synced. */
  publish(info: SnapshotInfo): Promise<void>;
  /** Removes the temporary file. Never rejects. */
  discard(): Promise<void>;
  ended(): void;
}

/** Writes a snapshot to a temporary file. The first failure ends it and frees the space. */
export class SnapshotFileWriter implements SnapshotWriter {
  readonly #directory: Directory;
  readonly #name: string;
  readonly #heading: Omit<SnapshotInfo, 'bytes'>;
  readonly #owner: SnapshotFileOwner;
  readonly #steps = new SerialQueue();
  #file: DiskFile | undefined;
  #bytes = 0;
  #syncedBytes = 0;
  #ended = false;

  constructor(
    directory: Directory,
    name: string,
    heading: Omit<SnapshotInfo, 'bytes'>,
    owner: SnapshotFileOwner,
  ) {
    this.#directory = directory;
    this.#name = name;
    this.#heading = heading;
    this.#owner = owner;
  }

  write(parts: readonly Buffer[]): Promise<void> {
    return this.#step(async (file) => {
      await this.#writeFrames(file, parts);
      if (this.#bytes - this.#syncedBytes < UNSYNCED_BYTES_MAX) return;
      await file.sync();
      this.#syncedBytes = this.#bytes;
    });
  }

  commit(): Promise<SnapshotInfo> {
    return this.#step(async (file) => {
      await this.#writeFrames(file, [endingAt(this.#bytes)]);
      await file.sync();
      this.#file = undefined;
      await file.close();
      const info = { ...this.#heading, bytes: this.#bytes };
      await this.#owner.publish(info);
      this.#ended = true;
      this.#owner.ended();
      return info;
    });
  }

  abort(): Promise<void> {
    return this.#steps.run(() => this.#discard());
  }

  #step<T>(action: (file: DiskFile) => Promise<T>): Promise<T> {
    return this.#steps.run(async () => {
      if (this.#ended)
        throw new QuorateError('CLOSED', 'This snapshot has already been committed or given up.');
      try {
        return await action(this.#file ?? (await this.#start()));
      } catch (error) {
        await this.#discard();
        throw diskFailure(this.#directory.path, error);
      }
    });
  }

  async #start(): Promise<DiskFile> {
    this.#file = await this.#directory.open(this.#name, 'create');
    await this.#writeFrames(this.#file, [headingCodec.encode(this.#heading)]);
    return this.#file;
  }

  #writeFrames(file: DiskFile, bodies: readonly Buffer[]): Promise<void> {
    const start = this.#bytes;
    const parts: Buffer[] = [];
    for (const body of bodies) {
      parts.push(frameHeader(this.#bytes, body), body);
      this.#bytes += FRAME_HEADER_BYTES + body.length;
    }
    return writeFully(file, start, parts);
  }

  async #discard(): Promise<void> {
    if (this.#ended) return;
    this.#ended = true;
    // All that a failed close can report is lost data, and this data is not wanted.
    await this.#file?.close().catch(() => {});
    await this.#owner.discard();
    this.#owner.ended();
  }
}
