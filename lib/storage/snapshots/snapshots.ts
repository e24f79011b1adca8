import type { Logger } from '../../core/env.js';
import { invariant, messageOf, QuorateError } from '../../core/errors.js';
import { numberedFiles, type Directory } from '../directory.js';
import { SerialQueue } from '../../util/serial-queue.js';
import { FrameReader } from './snapshot-format.js';
import { SnapshotFileReader } from './snapshot-reader.js';
import { SnapshotFileWriter } from './snapshot-writer.js';
import type { Position, SnapshotInfo, SnapshotReader, Snapshots, SnapshotWriter } from '../types.js';

/**
 * Snapshots are numbered as they are published, and an older one never follows a newer. So the highest number is the
 * latest.
 */
export const snapshotFiles = numberedFiles('snapshot');
export const tempSnapshotFiles = numberedFiles('snapshot-draft');

interface Published {
  readonly name: string;
  readonly info: SnapshotInfo;
}

/** The snapshot files of a data directory. It keeps the latest, and removes each one that it replaces. */
export class SnapshotStore implements Snapshots {
  readonly #directory: Directory;
  readonly #log: Logger;
  readonly #publishing = new SerialQueue();
  readonly #writers = new Set<SnapshotFileWriter>();
  readonly #readers = new Set<SnapshotFileReader>();
  #latest: Published | undefined;
  #lastNumber: number;
  #lastTempNumber = 0;
  #closed = false;

  /** Checks both ends of the latest snapshot. Its chunks are checked as they are read. */
  static async open(directory: Directory, log: Logger): Promise<SnapshotStore> {
    const number = snapshotFiles.numbersIn(await directory.list()).at(-1);
    if (number === undefined) return new SnapshotStore(directory, log, 0, undefined);
    const name = snapshotFiles.name(number);
    const info = await directory.withFile(name, 'read', async (file) => {
      const bytes = await file.size();
      return { ...(await new FrameReader(file, directory.pathOf(name), bytes).heading()), bytes };
    });
    return new SnapshotStore(directory, log, number, { name, info });
  }

  private constructor(directory: Directory, log: Logger, lastNumber: number, latest: Published | undefined) {
    this.#directory = directory;
    this.#log = log;
    this.#lastNumber = lastNumber;
    this.#latest = latest;
  }

  get latest(): SnapshotInfo | undefined {
    return this.#latest?.info;
  }

  create(position: Position, meta: Buffer): SnapshotWriter {
    this.#refuseIfClosed();
    const name = tempSnapshotFiles.name(++this.#lastTempNumber);
    const writer: SnapshotFileWriter = new SnapshotFileWriter(
      this.#directory,
      name,
      { position, meta },
      {
        publish: (info) => this.#publishing.run(() => this.#publish(name, info)),
        discard: () => this.#discard(name),
        ended: () => this.#writers.delete(writer),
      },
    );
    this.#writers.add(writer);
    return writer;
  }

  read(): SnapshotReader {
    this.#refuseIfClosed();
    invariant(this.#latest, 'there is no snapshot to read');
    const { name, info } = this.#latest;
    const reader: SnapshotFileReader = new SnapshotFileReader(this.#directory, name, info, () =>
      this.#readers.delete(reader),
    );
    this.#readers.add(reader);
    return reader;
  }

  /** Removes the temporary files that a crash left behind. Call before the first `create`. */
  async removeTempFiles(): Promise<void> {
    for (const number of tempSnapshotFiles.numbersIn(await this.#directory.list())) {
      await this.#discard(tempSnapshotFiles.name(number));
    }
  }

  /** Removes the older snapshots that a crash left behind. Call before the first `create`. */
  async removeReplaced(): Promise<void> {
    for (const number of snapshotFiles.numbersIn(await this.#directory.list()).slice(0, -1)) {
      await this.#discard(snapshotFiles.name(number));
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#writers].map((writer) => writer.abort()));
    await Promise.all([...this.#readers].map((reader) => reader.close()));
  }

  async #publish(tempName: string, info: SnapshotInfo): Promise<void> {
    const previous = this.#latest;
    if (previous && previous.info.position.index > info.position.index) return this.#discard(tempName);
    const name = snapshotFiles.name(++this.#lastNumber);
    try {
      await this.#directory.rename(tempName, name);
    } catch (error) {
      await this.#discard(name);
      throw error;
    }
    this.#latest = { name, info };
    if (!previous) return;
    await Promise.all([...this.#readers].map((reader) => reader.opened));
    await this.#discard(previous.name);
  }

  /** A file that stays behind costs only space, and the next start tries again. */
  async #discard(name: string): Promise<void> {
    try {
      await this.#directory.remove(name);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ENOENT') return;
      const fields = { file: this.#directory.pathOf(name), cause: messageOf(error) };
      this.#log.warn(fields, 'could not remove a snapshot file that is no longer needed');
    }
  }

  #refuseIfClosed(): void {
    if (this.#closed) throw new QuorateError('CLOSED', `The storage in ${this.#directory.path} is closed.`);
  }
}

/** Reads the latest snapshot, if there is one, and rejects if any of it is damaged. */
export async function checkSnapshot(snapshots: Snapshots): Promise<void> {
  if (!snapshots.latest) return;
  const reader = snapshots.read();
  try {
    while ((await reader.nextChunks()).length > 0);
  } finally {
    await reader.close();
  }
}
