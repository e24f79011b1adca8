import type { SnapshotSender } from './snapshot-transfer.js';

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
  /** The follower's own last word on `match`. It is lower after the follower has restarted. */
  reported = -1;
  /** The last round of reads that it has answered. */
  round = 0;
  snapshot: SnapshotSender | undefined;
  silentTicks = 0;
  ticksWithoutProgress = 0;

  constructor(
    readonly name: string,
    lastIndex: number,
  ) {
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

  /** What another disk promised does not bind this one. */
  heardFrom(disk: string): void {
    this.silentTicks = 0;
    if (disk === this.disk) return;
    this.disk = disk;
    this.match = this.round = 0;
  }

  report(match: number): void {
    if (match > this.reported && !this.snapshot) this.ticksWithoutProgress = 0;
    this.reported = match;
    this.match = Math.max(this.match, match);
    if (this.snapshot ? match >= this.snapshot.index : match >= this.next) this.restartAfter(match);
  }
}
