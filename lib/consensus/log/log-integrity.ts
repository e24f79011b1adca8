import { QuorateError } from '../../core/errors.js';
import type { Logger } from '../../core/env.js';
import type { CommitMark } from './commit-mark.js';
import type { ReplicatedLog } from './replicated-log.js';
import { termStartsCodec } from './records.js';

/** Members look for a missing peer every half second, so one that has just started is found within this. */
export const CALL_INTERVAL_MS = 750;

/**
 * Whether this member's log holds all that it has acknowledged, and whether a leader holds all that it knows to be
 * committed. It follows "Protocol-Aware Recovery for Consensus-Based Storage" (Alagappan and others, 2018): what one
 * disk cannot tell is left to the members that can.
 */
export class LogIntegrity {
  /** A directory may be an older copy of itself. So after a start, peers get the time to say what was committed. */
  #startingTicks: number;
  /** The end of the present leader's log, at a time after our start. It covers all that we may have lost. */
  #target = Infinity;
  /** Until the log has been found intact. */
  #lastIndexAtStart: number | undefined;

  constructor(
    private readonly log: ReplicatedLog,
    private readonly commitMark: Pick<CommitMark, 'heldIndex'>,
    private readonly logger: Logger,
    startingTicks: number,
  ) {
    this.#lastIndexAtStart = log.last.index;
    this.#startingTicks = log.last.index > 0 ? startingTicks : 0;
  }

  get isStarting(): boolean {
    return this.#startingTicks > 0;
  }

  /** Unless it is, this member counts towards no majority. */
  get isIntact(): boolean {
    return !this.isStarting && !this.log.store.mayBeShort;
  }

  tick(): void {
    this.#startingTicks--;
  }

  /** A peer knows that this disk has held the log up to that index. */
  onBehind(peer: string, index: number): void {
    const { log } = this;
    const lastIndex = this.#lastIndexAtStart ?? Infinity;
    if (lastIndex >= index || log.store.mayBeShort) return;
    log.store.mayBeShort = true;
    this.logger.warn(
      {},
      `${peer} knows that this member had the log up to index ${index}, but it started with ${lastIndex}. Its data directory is damaged, or went back to an older copy. It counts towards no majority until a leader has sent it the rest.`,
    );
  }

  /** False if the payload is malformed. Throws rather than let this leader overwrite what is committed. */
  checkLeader(name: string, lastIndex: number, payload: Buffer): boolean {
    const termStarts = termStartsCodec.decode(payload)?.termStarts;
    if (!termStarts) return false;
    const { heldIndex } = this.commitMark;
    if (this.log.differsAt(heldIndex, termStarts)) {
      throw new QuorateError(
        'COMMITS_LOST',
        `This member holds committed entries, up to index ${heldIndex}, that the leader ${name} lacks. Another voter's data directory must have gone back to an older copy. ` +
          'Nothing here was overwritten. To keep these entries, start this member where it reaches no other, and run "quorate backup --local". To give them up and rejoin, empty its data directory.',
      );
    }
    this.#target = lastIndex;
    return true;
  }

  /** Up to this index the log is durable, and that of the leader that was checked last. */
  matched(index: number): void {
    if (index >= this.#target) this.confirm();
  }

  /** Also for a member that has been elected: no voter that counts has more. */
  confirm(): void {
    const { log } = this;
    if (log.store.mayBeShort) this.logger.info({}, 'The log is known to be intact again');
    log.store.mayBeShort = false;
    this.#startingTicks = 0;
    this.#lastIndexAtStart = undefined;
  }
}
