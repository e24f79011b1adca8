import type { Lineage } from '../../lib/consensus/lineage.js';
import { unpackRuns } from '../../lib/consensus/runs.js';
import { SnapshotReceiver } from '../../lib/consensus/snapshot-transfer.js';
import { endOf } from '../../lib/core/services/consensus.js';
import { invariant } from '../../lib/core/errors.js';
import type { Member } from '../../lib/core/member.js';
import type { SnapshotInfo } from '../../lib/storage/types.js';
import type { RaftContext } from './context.js';
import type { Header } from './messages.js';

/** Takes the leader's entries and snapshots (the paper, sections 5.3 and 7). */
export class Follower {
  #leader: Member | undefined;
  #leaderClusterId = '';
  /** Up to here our log is known to be that of this term's leader. */
  #matched = 0;
  #acknowledged = 0;
  /** This leader is known to hold all that we know to be committed. Until then it changes nothing here. */
  #isChecked = false;
  #receiver: SnapshotReceiver | undefined;

  constructor(private readonly raft: RaftContext) {}

  /** Only what is on disk is ever acknowledged. */
  get #match(): number {
    return Math.min(this.#matched, this.raft.history.log.durableIndex);
  }

  /** That of the leader that we follow. Our log may not have the entry that began it yet. */
  get clusterId(): string {
    return this.#leader ? this.#leaderClusterId : this.raft.lineage.clusterId;
  }

  follows({ id }: Member): boolean {
    return this.#leader?.id === id;
  }

  termChanged(): void {
    this.#leader = undefined;
    this.#isChecked = false;
    this.#matched = this.#acknowledged = 0;
    this.#receiver?.abandon();
  }

  follow(leader: Member, { clusterId }: Lineage): void {
    if (this.follows(leader)) return;
    this.termChanged();
    this.#leader = leader;
    this.#leaderClusterId = clusterId;
    if (this.raft.lineage.clusterId !== clusterId) this.raft.dropUnestablished();
  }

  receive(
    leader: Member,
    header: Header<'history' | 'append' | 'heartbeat' | 'snapshot'>,
    payload: Buffer,
  ): void {
    const { raft } = this;
    if (header.type === 'history') {
      this.#isChecked = raft.integrity.checkLeader(leader.name, header.lastIndex, payload);
      return this.#isChecked ? undefined : raft.stack.drop('a malformed history');
    }
    if (header.type === 'snapshot')
      return this.#isChecked ? this.#onSnapshot(leader, header, payload) : undefined;
    if (header.type === 'append') this.#onAppend(leader, header, payload);
    else {
      raft.leaderClock.heardFromLeader(header.time);
      raft.send(leader, { type: 'alive', from: raft.from, match: this.#match, round: header.round });
    }
    raft.applier.commit(Math.min(header.commit, this.#matched));
  }

  acknowledge(): void {
    if (!this.#leader || this.#match <= this.#acknowledged) return;
    this.#acknowledged = this.#match;
    this.raft.integrity.matched(this.#match);
    this.raft.send(this.#leader, { type: 'appended', from: this.raft.from, match: this.#match });
  }

  #onAppend(leader: Member, { attempt, previous, runs }: Header<'append'>, payload: Buffer): void {
    const { raft } = this;
    const { history } = raft;
    const records = unpackRuns(runs, payload, previous.index + 1);
    if (!records) return raft.stack.drop('malformed entries');
    if (!this.#isChecked || !history.contains(previous)) {
      return raft.send(leader, {
        type: 'rejected',
        from: raft.from,
        attempt,
        hint: history.lastUpTo(previous),
      });
    }

    let end = previous.index;
    for (const record of records) {
      end = endOf(record);
      if (history.contains({ term: record.term, index: end })) continue;
      invariant(record.index > raft.applier.committed, 'The leader disagrees with a committed entry.');
      if (record.index <= history.log.last.index) history.truncateAfter(record.index - 1);
      history.append(record);
    }
    this.#matched = Math.max(this.#matched, end);
    this.acknowledge();
  }

  #onSnapshot(leader: Member, { piece }: Header<'snapshot'>, payload: Buffer): void {
    const { raft } = this;
    if (piece.number === 0) {
      this.#receiver?.abandon();
      if (raft.history.contains(piece.position)) return this.#holdsCommitted(piece.position.index);
      this.#receiver = new SnapshotReceiver(raft.scope, raft.storage.snapshots, piece, {
        stored: ({ transfer, number }) =>
          raft.send(leader, { type: 'stored', from: raft.from, transfer, number }),
        complete: (snapshot) => this.#install(snapshot),
      });
    }
    this.#receiver?.add(piece, payload);
  }

  #install(snapshot: SnapshotInfo): void {
    this.raft.stack.log.info({ index: snapshot.position.index }, "Installed the leader's snapshot");
    this.raft.history.install(snapshot);
    this.#holdsCommitted(snapshot.position.index);
  }

  /** What is committed is in the log of whoever leads now. */
  #holdsCommitted(index: number): void {
    this.#matched = Math.max(this.#matched, index);
    this.acknowledge();
    this.raft.applier.commit(index);
  }
}
