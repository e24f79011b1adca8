import { Applier } from '../../lib/consensus/applier.js';
import { History } from '../../lib/consensus/history.js';
import { NO_LINEAGE, type Lineage } from '../../lib/consensus/lineage.js';
import { Scope } from '../../lib/consensus/scope.js';
import { isSeated, namesOf, type Seat, type Voters } from '../../lib/consensus/voters.js';
import type { Helm, ReplicatedState } from '../../lib/core/consensus.js';
import { randomId } from '../../lib/core/env.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import type { Link } from '../../lib/core/services.js';
import type { Storage } from '../../lib/storage/types.js';
import type { Header, RaftHeader, Sender } from './messages.js';
import type { RaftOptions } from './options.js';
import { RaftState } from './raft-state.js';

/** These keep their order, and wait their turn behind bulk data. The others overtake them, and may be lost. */
const ON_LINK: ReadonlySet<Header['type']> = new Set([
  'append',
  'appended',
  'rejected',
  'snapshot',
  'stored',
  'wish',
  'verdict',
]);

/** What a member is given at the start of each life. */
export interface RaftSetup {
  readonly stack: Stack<RaftHeader>;
  readonly options: RaftOptions;
  /** Who founds the cluster, unless a helm does. Once it exists, the log says who votes. */
  readonly founders: readonly string[];
  readonly helm: Helm | undefined;
  readonly machines: ReplicatedState;
}

/** What the roles of one member share. */
export class RaftContext implements RaftSetup {
  readonly stack: Stack<RaftHeader>;
  readonly options: RaftOptions;
  readonly founders: readonly string[];
  readonly helm: Helm | undefined;
  readonly machines: ReplicatedState;
  readonly scope: Scope;
  readonly link: Link;
  readonly state: RaftState;
  readonly history: History;
  readonly applier: Applier;
  isLeaving = false;

  constructor(
    setup: RaftSetup,
    readonly storage: Storage,
    events: { leaderChanged(): void; votersApplied(): void },
  ) {
    ({
      stack: this.stack,
      options: this.options,
      founders: this.founders,
      helm: this.helm,
      machines: this.machines,
    } = setup);
    this.scope = new Scope(this.stack);
    this.link = this.stack.service('link');
    this.state = new RaftState(storage.ballot, () => events.leaderChanged());
    // A crash can keep entries of a term and lose the term itself. No vote had left by then.
    this.state.tryAdvanceTerm(storage.log.last.term);
    this.history = new History(storage);
    this.applier = new Applier(this.scope, this.history, storage.snapshots, this.machines, {
      maxLogBytes: this.options.max_log_size,
      votersApplied: () => events.votersApplied(),
    });
  }

  get timeoutTicks(): number {
    return Math.ceil(this.options.election_timeout / this.options.heartbeat_interval);
  }

  get lineage(): Lineage {
    const { voters } = this.history;
    if (!voters || voters.established || this.applier.committed <= voters.forkAt.index)
      return voters ?? NO_LINEAGE;
    return { ...voters, established: true };
  }

  /** The voters, unless the log is empty or holds only a restored backup. */
  get seated(): Voters | undefined {
    const { voters } = this.history;
    return voters?.seats.length ? voters : undefined;
  }

  get isVoter(): boolean {
    const { seated } = this;
    return seated !== undefined && isSeated(seated, this.stack.name, this.storage.diskId);
  }

  get names(): readonly string[] {
    const { seated } = this;
    return seated ? namesOf(seated) : this.founders;
  }

  get from(): Sender {
    return {
      term: this.state.currentTerm(),
      disk: this.storage.diskId,
      leaving: this.isLeaving,
      lineage: this.lineage,
    };
  }

  /** The first entry of a new cluster that goes on from this log. */
  fork(seats: readonly Seat[], foundedAfter = 0): Voters {
    const { history, stack } = this;
    const previous = Math.max(foundedAfter, history.voters?.foundedAt ?? 0, history.latestTime);
    return {
      clusterId: randomId(stack.env.random),
      established: false,
      parentId: history.voters?.clusterId ?? '',
      forkAt: history.log.last,
      foundedAt: Math.max(previous + 1, Math.floor(stack.env.clock.wallTime())),
      altered: this.seated !== undefined,
      seats,
    };
  }

  /** The only way out, so that no message can leave before the term and vote behind it are on disk. */
  send(to: Member, header: Header, payload?: Buffer): void {
    const lane = ON_LINK.has(header.type) ? 'link' : 'urgent';
    this.state.whenDurable(() => this.scope.run(() => this.stack.send(to, lane, header, payload)));
  }
}
