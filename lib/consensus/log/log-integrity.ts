import { QuorateError } from '../../core/errors.js';
import type { Logger } from '../../core/env.js';
import type { CommitMark } from './commit-mark.js';
import type { ReplicatedLog } from './replicated-log.js';
import { termStartsCodec } from './records.js';

/** Members look for a missing peer every half second, so they find a member within this time of its start. */
export const PEER_DISCOVERY_MS = 750;

/**
 * Tracks whether this member's log holds every entry that the member has acknowledged. Also checks that a
 * leader holds every entry that this member knows to be committed. One disk cannot tell what it has lost, so
 * the peers decide, as in "Protocol-Aware Recovery for Consensus-Based Storage" (Alagappan and others, 2018).
 */
export class LogIntegrity {
  /** Ticks left in which peers may report lost entries. The data directory may have been replaced by an older copy. */
  #startingTicks: number;
  /** The leader's last index, read after this member started. A log that matches up to here has regained any loss. */
  #target = Infinity;
  /** Undefined once the log has been found intact. */
  #lastIndexAtStart: number | undefined;

  constructor(
    private readonly log: ReplicatedLog,
    private readonly commitMark: Pick<CommitMark, 'localCommitIndex'>,
    private readonly logger: Logger,
    startingTicks: number,
  ) {
    this.#lastIndexAtStart = log.last.index;
    this.#startingTicks = log.last.index > 0 ? startingTicks : 0;
  }

  get isStarting(): boolean {
    return this.#startingTicks > 0;
  }

  /** A member whose log is not intact counts towards no majority. */
  get isIntact(): boolean {
    return !this.isStarting && !this.log.store.mayBeShort;
  }

  tick(): void {
    this.#startingTicks--;
  }

  /** A peer reports that this disk once acknowledged the log up to `index`. */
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

  /** Throws if the leader's term starts, in `payload`, conflict with a committed entry. False if they are malformed. */
  checkLeader(name: string, lastIndex: number, payload: Buffer): boolean {
    const termStarts = termStartsCodec.decode(payload)?.termStarts;
    if (!termStarts) return false;
    const { localCommitIndex } = this.commitMark;
    if (this.log.differsAt(localCommitIndex, termStarts)) {
      throw new QuorateError(
        'COMMITS_LOST',
        `This member holds committed entries, up to index ${localCommitIndex}, that the leader ${name} lacks. Another voter's data directory must have gone back to an older copy. ` +
          'Nothing here was overwritten. To keep these entries, start this member where it reaches no other, and run "quorate backup --local". To give them up and rejoin, empty its data directory.',
      );
    }
    this.#target = lastIndex;
    return true;
  }

  /** The log is durable up to `index`, and matches that of the leader that `checkLeader` last accepted. */
  matched(index: number): void {
    if (index >= this.#target) this.confirm();
  }

  /** Marks the log as intact. A new leader may do so too, because its election shows that it has every commit. */
  confirm(): void {
    const { log } = this;
    if (log.store.mayBeShort) this.logger.info({}, 'The log is known to be intact again');
    log.store.mayBeShort = false;
    this.#startingTicks = 0;
    this.#lastIndexAtStart = undefined;
  }
}
