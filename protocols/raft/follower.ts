import type { NodeEnv } from '../../lib/consensus/io/node-env.js';
import type { Peers } from '../../lib/consensus/io/peers.js';
import type { Applier } from '../../lib/consensus/log/applier.js';
import { unpackBatches } from '../../lib/consensus/log/entry-batches.js';
import type { LogIntegrity } from '../../lib/consensus/log/log-integrity.js';
import type { ReplicatedLog } from '../../lib/consensus/log/replicated-log.js';
import { snapshotInstaller, type SnapshotReceiver } from '../../lib/consensus/log/snapshot-transfer.js';
import { invariant } from '../../lib/core/errors.js';
import type { Member } from '../../lib/core/member.js';
import { endOf } from '../../lib/core/services/consensus.js';
import type { Header } from './messages.js';

/**
 * Stores the leader's entries and snapshots (Raft paper, sections 5.3 and 7), and follows the leader's commit index.
 */
export class Follower {
  /** The cluster of the leader that we follow. Our log may not have that cluster's first entry yet. */
  leaderClusterId: string | undefined;
  #leader: Member | undefined;
  /** Our log is known to match the current leader's up to this index. */
  #matched = 0;
  #acknowledged = 0;
  /**
   * True once the leader is known to hold every entry that we know to be committed. Until then it
   * may not change our log.
   */
  #isLeaderVerified = false;
  readonly #snapshots: SnapshotReceiver;

  constructor(
    private readonly env: NodeEnv,
    private readonly peers: Peers<Header>,
    private readonly log: ReplicatedLog,
    private readonly applier: Pick<Applier, 'committed' | 'commit'>,
    private readonly integrity: Pick<LogIntegrity, 'checkLeader' | 'matched'>,
  ) {
    this.#snapshots = snapshotInstaller(env, log, {
      stored: ({ transfer, number }) => {
        if (this.#leader)
          peers.send(this.#leader, { type: 'snapshotAck', from: peers.from, transfer, number });
      },
      installed: (index) => this.#holdsCommitted(index),
    });
  }

  /** Only what is on disk is ever acknowledged. */
  get #match(): number {
    return Math.min(this.#matched, this.log.durableIndex);
  }

  follows({ id }: Member): boolean {
    return this.#leader?.id === id;
  }

  termChanged(): void {
    this.#leader = this.leaderClusterId = undefined;
    this.#isLeaderVerified = false;
    this.#matched = this.#acknowledged = 0;
    this.#snapshots.abandon();
  }

  /** Begins to follow a new leader. */
  follow(leader: Member, clusterId: string): void {
    this.termChanged();
    this.#leader = leader;
    this.leaderClusterId = clusterId;
  }

  receive(
    leader: Member,
    header: Header<'termStarts' | 'append' | 'heartbeat' | 'snapshot'>,
    payload: Buffer,
  ): void {
    const { peers } = this;
    if (header.type === 'termStarts') {
      this.#isLeaderVerified = this.integrity.checkLeader(leader.name, header.lastIndex, payload);
      return this.#isLeaderVerified ? undefined : this.env.drop('a malformed list of terms');
    }
    if (header.type === 'snapshot')
      return this.#isLeaderVerified ? this.#onSnapshot(header, payload) : undefined;
    if (header.type === 'append') this.#onAppend(leader, header, payload);
    else
      peers.send(leader, {
        type: 'heartbeatResponse',
        from: peers.from,
        match: this.#match,
        round: header.round,
      });
    // Entries after `#matched` may be an older leader's, so they must not commit (Raft paper, figure 2).
    this.applier.commit(Math.min(header.commit, this.#matched));
  }

  acknowledge(): void {
    if (!this.#leader || this.#match <= this.#acknowledged) return;
    this.#acknowledged = this.#match;
    this.integrity.matched(this.#match);
    this.peers.send(this.#leader, { type: 'appended', from: this.peers.from, match: this.#match });
  }

  #onAppend(leader: Member, { attempt, previous, batches }: Header<'append'>, payload: Buffer): void {
    const { log, peers } = this;
    const records = unpackBatches(batches, payload, previous.index + 1);
    if (!records) return this.env.drop('malformed entries');
    if (!this.#isLeaderVerified || !log.contains(previous))
      return peers.send(leader, {
        type: 'rejected',
        from: peers.from,
        attempt,
        hint: log.lastUpTo(previous),
      });

    let end = previous.index;
    for (const record of records) {
      end = endOf(record);
      // Truncate only on a conflict. A repeated append must not remove the entries after it (Raft paper, figure 2).
      if (log.contains({ term: record.term, index: end })) continue;
      invariant(record.index > this.applier.committed, 'The leader disagrees with a committed entry.');
      if (record.index <= log.last.index) log.truncateAfter(record.index - 1);
      log.append(record);
    }
    this.#matched = Math.max(this.#matched, end);
    this.acknowledge();
  }

  /** RAFT's leader only guesses what we lack. If our log holds the snapshot's last entry, the transfer is skipped. */
  #onSnapshot({ piece }: Header<'snapshot'>, payload: Buffer): void {
    if (piece.number > 0 || !this.log.contains(piece.position))
      return this.#snapshots.receive(piece, payload);
    this.#snapshots.abandon();
    this.#holdsCommitted(piece.position.index);
  }

  /**
   * We hold the committed entries up to `index`. They match any leader's log (Leader Completeness:
   * Raft paper, section 5.4).
   */
  #holdsCommitted(index: number): void {
    this.#matched = Math.max(this.#matched, index);
    this.acknowledge();
    this.applier.commit(index);
  }
}
