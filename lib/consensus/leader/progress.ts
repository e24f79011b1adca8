import type { SenderInfo } from '../io/messages.js';
import type { SnapshotSender } from '../log/snapshot-transfer.js';

/** What a leader knows of one follower. */
export class Progress {
  /** The disk that the follower last spoke for. */
  disk: string | undefined;
  /** Up to here the follower's log is ours, and durable. */
  match = 0;
  /** The first index not yet sent. Entries stream ahead of `match` on the hope that they fit. */
  next = 0;
  /** Where the present stream began, less one. */
  streamBase = 0;
  /** Numbers the streams, so that one rejection restarts one stream, however many more follow it. */
  attempt = 0;
  sentCommit = 0;
  /** The follower's own latest value of `match`. It is lower after the follower has restarted. */
  reported = -1;
  /** The last round of reads that it has answered. */
  round = 0;
  snapshot: SnapshotSender | undefined;
  /** It has answered since its link was last reset. */
  isConnected = false;
  isLeaving = false;
  roundTripTicks = 0;
  /** The commit index at the last two ticks and for a round trip before them, oldest first. */
  #recentCommits: number[];
  isObserver = false;
  /** Until its log is known to hold all that it has acknowledged, it counts for nothing. */
  isIntact = true;
  silentTicks = 0;
  ticksWithoutProgress = 0;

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

  /** Whether it has what was committed a moment ago, so that making it a voter would hold nothing up. */
  get isCaughtUp(): boolean {
    return this.match >= (this.#recentCommits[0] ?? 0) && this.match > 0;
  }

  /** True if that is news. What another disk promised does not bind this one. */
  heardFrom({ disk, leaving: isLeaving, observer, intact }: SenderInfo): boolean {
    const isNews =
      disk !== this.disk || isLeaving !== this.isLeaving || intact !== this.isIntact || !this.isConnected;
    if (disk !== this.disk) this.match = this.round = 0;
    this.disk = disk;
    this.isLeaving = isLeaving;
    this.isObserver = observer;
    this.isIntact = intact;
    this.isConnected = true;
    this.silentTicks = 0;
    return isNews;
  }

  tick(committed: number): void {
    this.silentTicks++;
    this.#recentCommits = [...this.#recentCommits, committed].slice(-2 - this.roundTripTicks);
  }

  onSnapshotStored(transfer: number, number: number): void {
    if (this.snapshot?.transfer !== transfer) return;
    this.ticksWithoutProgress = 0;
    this.snapshot.onStored(number);
  }

  /** The follower says that its log is ours, and durable, up to `match`. */
  report(match: number): void {
    if (match > this.reported && !this.snapshot) this.ticksWithoutProgress = 0;
    this.reported = match;
    this.match = Math.max(this.match, match);
    if (this.snapshot ? match >= this.snapshot.index : match >= this.next) this.restartAfter(match);
  }
}
