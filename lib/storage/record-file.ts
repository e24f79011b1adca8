import { isOutOfDescriptors } from '../core/disk.js';
import { nullable } from '../core/schema.js';
import { recordCodec } from '../wire/codec.js';
import type { Directory } from './directory.js';
import type { FailureLatch } from './failure-latch.js';
import type { AtomicRecord } from './types.js';

export const HARD_STATE_FILE = 'ballot';
export const COMMIT_MARK_FILE = 'committed';
export const STOP_MARK_FILE = 'stopped';

export const recordFileCodec = recordCodec({ value: nullable('bytes') });

/** Undefined if no value has been written yet. */
export const readRecord = async (directory: Directory, name: string): Promise<Buffer | undefined> =>
  (await directory.readChecked(name, (body) => recordFileCodec.decode(body))).value ?? undefined;

/** A small file that holds one value and is replaced atomically: the hard state, the commit mark or the stop mark. */
export class RecordFile implements AtomicRecord {
  readonly #name: string;
  readonly #directory: Directory;
  readonly #failure: FailureLatch;
  #value: Buffer | undefined;
  /** The callbacks of the writes that no save has picked up yet. */
  #waiting: (() => void)[] = [];
  #saved: Promise<void> = Promise.resolve();
  #closed = false;

  /** The file exists from the start, so that a lost vote is never taken for no vote. */
  static createHardState(directory: Directory): Promise<void> {
    return directory.writeChecked(HARD_STATE_FILE, recordFileCodec.encode({ value: null }));
  }

  static async openHardState(directory: Directory, failure: FailureLatch): Promise<RecordFile> {
    return new RecordFile(HARD_STATE_FILE, directory, failure, await readRecord(directory, HARD_STATE_FILE));
  }

  /** It is only a hint, so one that cannot be read is as good as none. */
  static async openCommitMark(directory: Directory, failure: FailureLatch): Promise<RecordFile> {
    const stored = await readRecord(directory, COMMIT_MARK_FILE).catch((error: unknown) => {
      if (isOutOfDescriptors(error)) throw error;
      return undefined;
    });
    return new RecordFile(COMMIT_MARK_FILE, directory, failure, stored);
  }

  static async openStopMark(directory: Directory, failure: FailureLatch): Promise<RecordFile> {
    const isThere = (await directory.list()).includes(STOP_MARK_FILE);
    const stored = isThere ? await readRecord(directory, STOP_MARK_FILE) : undefined;
    return new RecordFile(STOP_MARK_FILE, directory, failure, stored);
  }

  private constructor(name: string, directory: Directory, failure: FailureLatch, value: Buffer | undefined) {
    this.#name = name;
    this.#directory = directory;
    this.#failure = failure;
    this.#value = value;
  }

  read(): Buffer | undefined {
    return this.#value;
  }

  write(value: Buffer, durable: () => void): void {
    this.#value = value;
    if (this.#closed) return;
    this.#waiting.push(durable);
    if (this.#waiting.length === 1) this.#saved = this.#saved.then(() => this.#saveLatest());
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.#saved;
  }

  async #saveLatest(): Promise<void> {
    const covered = this.#waiting;
    this.#waiting = [];
    if (this.#failure.hasFailed) return;
    try {
      await this.#directory.replaceChecked(
        this.#name,
        recordFileCodec.encode({ value: this.#value ?? null }),
      );
    } catch (error) {
      this.#failure.diskFailed(error);
    }
    for (const durable of covered) this.#failure.notify(durable);
  }
}
