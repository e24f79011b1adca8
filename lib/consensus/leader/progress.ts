import type { SenderInfo } from '../io/messages.js';
import type { SnapshotSender } from '../log/snapshot-transfer.js';

/** What a leader knows of one follower. */
export class Progress {
  /** The disk id in the follower's latest message. */
  disk: string | undefined;
  /** Raft's matchIndex: the follower's log matches ours, and is durable, up to here. */
  match = 0;
  /** Raft's nextIndex: the first index not yet sent. Entries are pipelined, so this runs ahead of `match`. */
  next = 0;
  /** The index just before the first entry of the current stream. */
  streamBase = 0;
  /** Numbers the streams. Rejections from an earlier stream are ignored, so one mismatch causes only one restart. */
  attempt = 0;
  /** The commit index last sent to the follower. -1 forces a resend. */
  sentCommit = 0;
  /** The match index that the follower last reported. Unlike `match`, it falls when the follower restarts. */
  reported = -1;
  /** The last read round that the follower has answered. */
  round = 0;
  snapshot: SnapshotSender | undefined;
  /** The follower has answered since its link was last reset. */
  isConnected = false;
  isLeaving = false;
  roundTripTicks = 0;
  /** The commit index at the last two ticks and for a round trip before them, oldest first. */
  #recentCommits: number[];
  isObserver = false;
  /** False while the follower may have lost acknowledged entries. It then counts towards no commit or read. */
  isIntact = true;
  /** The follower had the latest committed entry at the moment that it committed. */
  isInQuorum = true;
  /** Since the follower's application last sent the leader a call. */
  ticksSinceCall = Infinity;
  silentTicks = 0;
  ticksWithoutProgress = 0;
  /** The pause that the last heartbeat announced. */
  pauseTicks = 0;
  #ticksSinceHeartbeat = 0;
  #hasAnswered = false;

  constructor(
    readonly name: string,
    lastIndex: number,
    committed: number,
  ) {
    this.#recentCommits = [committed];
    this.restartAfter(lastIndex);
  }

  restartAfter(index: number): void {
    this.snapshot?.end();
    this.snapshot = undefined;
    this.streamBase = index;
    this.next = index + 1;
    this.attempt++;
    this.sentCommit = -1;
    this.ticksWithoutProgress = 0;
  }

  /** Whether the follower has what was committed a moment ago, so that making it a voter would delay no commit. */
  get isCaughtUp(): boolean {
    return this.match >= (this.#recentCommits[0] ?? 0) && this.match > 0;
  }

  /** For how long the follower has been silent, beyond the pause in which it had nothing to answer. */
  get overdueTicks(): number {
    return this.silentTicks - this.pauseTicks;
  }

  /** A heartbeat that has not been answered is repeated at every tick. */
  get isHeartbeatDue(): boolean {
    return !this.#hasAnswered || !this.isConnected || this.#ticksSinceHeartbeat > this.pauseTicks;
  }

  heartbeatSent(pauseTicks: number): void {
    this.pauseTicks = pauseTicks;
    this.#ticksSinceHeartbeat = 0;
    this.#hasAnswered = false;
  }

  /** Makes a heartbeat due at the next tick. */
  endPause(): void {
    this.#ticksSinceHeartbeat = Infinity;
  }

  /** Records what the follower says about itself. True if something changed that affects who should vote. */
  heardFrom({ disk, leaving: isLeaving, observer, intact }: SenderInfo): boolean {
    const isNews =
      disk !== this.disk || isLeaving !== this.isLeaving || intact !== this.isIntact || !this.isConnected;
    // The acknowledgements of an earlier disk say nothing about this one.
    if (disk !== this.disk) this.match = this.round = 0;
    this.disk = disk;
    this.isLeaving = isLeaving;
    this.isObserver = observer;
    this.isIntact = intact;
    this.isConnected = this.#hasAnswered = true;
    this.silentTicks = 0;
    return isNews;
  }

  tick(committed: number): void {
    this.silentTicks++;
    this.ticksSinceCall++;
    this.#ticksSinceHeartbeat++;
    this.#recentCommits = [...this.#recentCommits, committed].slice(-2 - this.roundTripTicks);
  }

  onSnapshotStored(transfer: number, number: number): void {
    if (this.snapshot?.transfer !== transfer) return;
    this.ticksWithoutProgress = 0;
    this.snapshot.onStored(number);
  }

  /** The follower reports that its log matches ours, and is durable, up to `match`. */
  report(match: number): void {
    if (match > this.reported && !this.snapshot) this.ticksWithoutProgress = 0;
    this.reported = match;
    this.match = Math.max(this.match, match);
    if (this.snapshot ? match >= this.snapshot.index : match >= this.next) this.restartAfter(match);
  }
}
