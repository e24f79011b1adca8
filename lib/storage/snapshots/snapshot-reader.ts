import type { DiskFile } from '../../core/disk.js';
import { QuorateError } from '../../core/errors.js';
import type { Directory } from '../directory.js';
import { diskFailure } from '../errors.js';
import { SerialQueue } from '../../util/serial-queue.js';
import { FrameReader } from './snapshot-format.js';
import type { SnapshotInfo, SnapshotReader } from '../types.js';

/** Reads the chunks of one snapshot file. It opens the file at once, so that a newer snapshot may then remove it. */
export class SnapshotFileReader implements SnapshotReader {
  /** The file once it is open, and so safe to remove. Undefined if that failed, which `nextChunks` reports. */
  readonly opened: Promise<DiskFile | undefined>;

  readonly #directory: Directory;
  readonly #name: string;
  readonly #file: Promise<DiskFile>;
  readonly #ended: () => void;
  readonly #steps = new SerialQueue();
  #frames: FrameReader | undefined;
  #closed = false;

  constructor(
    directory: Directory,
    name: string,
    readonly info: SnapshotInfo,
    ended: () => void,
  ) {
    this.#directory = directory;
    this.#name = name;
    this.#ended = ended;
    this.#file = directory.open(name, 'read');
    this.opened = this.#file.catch(() => undefined);
  }

  nextChunks(): Promise<Buffer[]> {
    return this.#steps.run(async () => {
      if (this.#closed) throw new QuorateError('CLOSED', 'This snapshot reader has been closed.');
      try {
        this.#frames ??= await this.#start();
        return await this.#frames.next();
      } catch (error) {
        throw diskFailure(this.#directory.path, error);
      }
    });
  }

  close(): Promise<void> {
    return this.#steps.run(async () => {
      if (this.#closed) return;
      this.#closed = true;
      await (await this.opened)?.close();
      this.#ended();
    });
  }

  async #start(): Promise<FrameReader> {
    const frames = new FrameReader(await this.#file, this.#directory.pathOf(this.#name), this.info.bytes);
    await frames.heading();
    return frames;
  }
}
