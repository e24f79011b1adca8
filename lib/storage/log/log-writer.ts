import type { Clock, Timer } from '../../util/clock.js';
import { Queue } from '../../util/queue.js';
import type { FailureLatch } from '../failure-latch.js';
import { lastIndexOf } from './segment-format.js';
import type { LogFiles } from './segments.js';
import type { LogRecord, Position } from '../types.js';

type Change =
  | { readonly type: 'append'; readonly records: LogRecord[] }
  | { readonly type: 'truncate'; readonly index: number; readonly bytes: number }
  | { readonly type: 'compact' | 'reset'; readonly base: Position }
  | { readonly type: 'mayBeShort'; readonly mayBeShort: boolean }
  | { readonly type: 'seal' | 'close' };

/** Sealing straight after a sync would hold up the next append, which a busy log is about to get. */
const SEAL_DELAY_MS = 50;

/**
 * Writes the log's changes to the disk, one at a time and in order. Consecutive appends share one write (group commit).
 */
export class LogWriter {
  readonly #segments: LogFiles;
  readonly #clock: Clock;
  readonly #failure: FailureLatch;
  readonly #progressed: (durableIndex: number) => void;
  /** The changes that have not been started. */
  readonly #waiting = new Queue<Change>();
  #state: 'idle' | 'busy' | 'closing' = 'idle';
  #underWay: Promise<void> | undefined;
  #sealTimer: Timer | undefined;

  /** `progressed` is called after each change, with an index up to which the current log is durable. */
  constructor(
    segments: LogFiles,
    clock: Clock,
    failure: FailureLatch,
    progressed: (durableIndex: number) => void,
    private readonly committed: () => Position,
    private readonly synced: (durationMs: number) => void,
  ) {
    this.#segments = segments;
    this.#clock = clock;
    this.#failure = failure;
    this.#progressed = progressed;
  }

  append(record: LogRecord): void {
    const last = this.#waiting.at(this.#waiting.length - 1);
    if (last?.type === 'append') last.records.push(record);
    else this.submit({ type: 'append', records: [record] });
  }

  submit(change: Change): void {
    this.#waiting.push(change);
    if (this.#state === 'idle') this.#continueAtTurnEnd();
  }

  storeCommitted(): void {
    if (this.#state === 'idle' && this.committed().index !== this.#segments.committed.index)
      this.#sealIfLeftIdle();
  }

  /** Finishes the changes made so far. Later ones are never written. */
  async close(): Promise<void> {
    this.#state = 'closing';
    this.#sealTimer?.cancel();
    this.#waiting.push({ type: 'close' });
    const changes = this.#waiting.length;
    await this.#underWay;
    for (let done = 0; done < changes && !this.#failure.hasFailed; done++) await this.#performNext();
    await this.#segments.removed;
    await this.#segments.release();
  }

  #continueAtTurnEnd(): void {
    this.#state = 'busy';
    this.#clock.atTurnEnd(() => {
      if (this.#state === 'busy' && !this.#failure.hasFailed) this.#underWay = this.#work();
    });
  }

  async #work(): Promise<void> {
    const sealing = this.#waiting.at(0)?.type === 'seal';
    await this.#performNext();
    if (this.#state !== 'busy' || this.#failure.hasFailed) return;
    this.#state = 'idle';
    if (this.#waiting.length > 0) this.#continueAtTurnEnd();
    else if (!sealing) this.#sealIfLeftIdle();
  }

  #sealIfLeftIdle(): void {
    this.#sealTimer ??= this.#clock.after(SEAL_DELAY_MS, () => {
      this.#sealTimer = undefined;
      if (this.#state === 'idle') this.submit({ type: 'seal' });
    });
  }

  async #performNext(): Promise<void> {
    const change = this.#waiting.shift() as Change;
    try {
      this.#segments.committed = this.committed();
      const startedAt = this.#clock.now();
      await this.#perform(change);
      if (change.type === 'append') this.synced(this.#clock.now() - startedAt);
    } catch (error) {
      this.#failure.diskFailed(error);
    }
    const written = change.type === 'append' ? lastIndexOf(change.records.at(-1) as LogRecord) : 0;
    this.#failure.notify(() => this.#progressed(this.#stillCurrent(written)));
  }

  #perform(change: Change): Promise<void> {
    switch (change.type) {
      case 'append':
        return this.#segments.append(change.records);
      case 'truncate':
        return this.#segments.truncate(change.index, change.bytes);
      case 'compact':
        return this.#segments.compact(change.base, (error) => this.#failure.diskFailed(error));
      case 'reset':
        return this.#segments.reset(change.base);
      case 'mayBeShort':
        return this.#segments.setMayBeShort(change.mayBeShort);
      case 'seal':
        return this.#segments.seal();
      case 'close':
        return this.#segments.close();
    }
  }

  /**
   * Lowers a written index past any truncation that has been queued since, because other records may hold those indexes
   * now.
   */
  #stillCurrent(written: number): number {
    for (const change of this.#waiting) {
      if (change.type === 'reset') return 0;
      if (change.type === 'truncate') written = Math.min(written, change.index);
    }
    return written;
  }
}
