import type { ClusterState } from '../../lib/consensus/cluster/cluster-state.js';
import type { NodeEnv } from '../../lib/consensus/io/node-env.js';
import type { Peers } from '../../lib/consensus/io/peers.js';
import type { Timeouts } from '../../lib/consensus/io/timeouts.js';
import type { Applier } from '../../lib/consensus/log/applier.js';
import type { ReplicatedLog } from '../../lib/consensus/log/replicated-log.js';
import { Replicator } from '../../lib/consensus/leader/replicator.js';
import { nextRecords, packBatches } from '../../lib/consensus/log/entry-batches.js';
import type { Member } from '../../lib/core/member.js';
import { epochEndsCodec, NO_ATTEMPT, type Header } from './messages.js';
import { compareZxids, lastCommonIndex, oldestIndex, zxidAt } from './zxid.js';

/**
 * `announced`: NEWLEADER has been sent. `synced`: the follower has acknowledged NEWLEADER.
 * `serving`: UPTODATE has been sent.
 */
type Phase = 'absent' | 'discovery' | 'syncing' | 'announced' | 'synced' | 'serving';

/**
 * The leader's FIFO queue to one follower or observer. The queue is a cursor in the log. So the history and
 * new proposals form one stream, and no proposal can be missed between synchronisation and broadcast.
 */
export class LearnerHandler extends Replicator {
  attempt = NO_ATTEMPT;
  /** A ZAB follower synchronises again after every break in its stream, so it never has an unnoticed gap. */
  protected readonly mayHaveGap = false;
  #member: Member | undefined;
  #phase: Phase = 'absent';
  /** The last index on the follower's disk. Used for flow control, even before the follower counts towards commits. */
  #stored = 0;

  constructor(
    name: string,
    env: NodeEnv,
    private readonly peers: Peers<Header>,
    timeouts: Timeouts,
    private readonly cluster: Pick<ClusterState, 'voterNames' | 'lineage'>,
    log: ReplicatedLog,
    applier: Pick<Applier, 'committed'>,
    private readonly epoch: number,
  ) {
    super(name, env, timeouts, cluster, log, applier);
  }

  get mustRejoin(): boolean {
    return this.#phase === 'absent';
  }

  override get hasUnsent(): boolean {
    return super.hasUnsent || this.#phase !== 'serving';
  }

  get #inAttempt(): Pick<Header<'commit'>, 'from' | 'attempt'> {
    return { from: this.peers.from, attempt: this.attempt };
  }

  isAttached(attempt: number): boolean {
    return attempt === this.attempt && !this.mustRejoin;
  }

  attach(member: Member, attempt: number): void {
    this.#member = member;
    this.attempt = attempt;
    this.#phase = 'discovery';
    // The follower ignores the pings of other attempts, and so knows of no pause.
    this.progress.endPause();
    this.#streamAfter(0);
  }

  /** The follower must synchronise again. Our next ping tells it so. */
  restart(): void {
    this.#phase = 'absent';
    this.progress.isConnected = false;
    this.#streamAfter(0);
  }

  /** Finds the last zxid that the two logs share, and begins with DIFF, TRUNC or SNAP. */
  synchronise({ from, credentials }: Header<'ackEpoch'>, payload: Buffer): void {
    const { log } = this;
    const ends = epochEndsCodec.decode(payload)?.ends;
    if (!ends) return this.env.drop('a malformed list of epochs');
    if (this.#phase !== 'discovery') return;
    // An uncommitted fork of another cluster may have used our epochs for other records. Compare
    // only up to its fork point.
    const { established, clusterId, forkAt } = from.lineage;
    const lastShared = established || clusterId === this.cluster.lineage.clusterId ? Infinity : forkAt.term;
    const common = lastCommonIndex(
      log,
      ends.filter(({ epoch }) => epoch <= lastShared),
    );
    this.#phase = 'syncing';
    this.#streamAfter(common);
    this.#send({ type: 'termStarts', ...this.#inAttempt, lastIndex: log.last.index }, log.encodeTermStarts());

    if (common < oldestIndex(log))
      return this.sendSnapshot((piece, bytes) =>
        this.#send({ type: 'snap', ...this.#inAttempt, piece }, bytes),
      );
    const after = zxidAt(log, common);
    const type = compareZxids(after, credentials.zxid) === 0 ? 'diff' : 'trunc';
    this.#send({ type, ...this.#inAttempt, after });
    this.pump();
  }

  onAck(index: number, isSynced: boolean): void {
    const { snapshot } = this.progress;
    if (snapshot && index >= snapshot.index) this.#streamAfter(snapshot.index);
    this.#stored = Math.max(this.#stored, index);
    if (isSynced && this.#phase === 'announced') this.#phase = 'synced';
  }

  pump(): void {
    const { log, applier, progress } = this;
    if (this.#phase === 'absent' || this.#phase === 'discovery') return;
    // The entries that the follower needs next have been compacted away, so it must synchronise again.
    if ((progress.snapshot?.index ?? progress.next - 1) < oldestIndex(log)) return this.restart();
    if (progress.snapshot) return;

    const commit = zxidAt(log, applier.committed);
    // As in ZooKeeper, a member that does not vote is sent only committed proposals.
    const limit = this.isVoter ? log.last.index : applier.committed;
    while (this.peers.hasRoom(progress.name)) {
      const previous = zxidAt(log, progress.next - 1);
      if (this.#phase === 'syncing' && previous.epoch === this.epoch) {
        this.#phase = 'announced';
        this.#send({ type: 'newLeader', ...this.#inAttempt, previous });
      } else if (this.#phase === 'synced' && commit.epoch === this.epoch) {
        this.#phase = 'serving';
        this.#send({ type: 'upToDate', ...this.#inAttempt, commit });
      }
      const records = nextRecords(log, this.#stored, progress.next, limit);
      if (records.length > 0) {
        const { batches, payload } = packBatches(records);
        this.#send({ type: 'proposals', ...this.#inAttempt, previous, commit, batches }, payload);
        for (const { count } of records) progress.next += count;
      } else if (progress.sentCommit < Math.min(applier.committed, progress.next - 1)) {
        this.#send({ type: 'commit', ...this.#inAttempt, commit });
      } else return;
      progress.sentCommit = Math.min(applier.committed, progress.next - 1);
    }
  }

  #streamAfter(index: number): void {
    this.#stored = index;
    this.progress.restartAfter(index);
  }

  #send(header: Header, payload?: Buffer): void {
    if (this.#member) this.peers.send(this.#member, header, payload);
  }
}
