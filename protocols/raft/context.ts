import { Applier } from '../../lib/consensus/applier.js';
import { History } from '../../lib/consensus/history.js';
import { haveSameNames, isSeated } from '../../lib/consensus/voters.js';
import type { ReplicatedState } from '../../lib/core/consensus.js';
import { QuorateError } from '../../lib/core/errors.js';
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
]);

/** What the roles of one member share. */
export class RaftContext {
  readonly link: Link;
  readonly state: RaftState;
  readonly history: History;
  readonly applier: Applier;

  constructor(
    readonly stack: Stack<RaftHeader>,
    readonly options: RaftOptions,
    /** Who founds the cluster. Once it exists, the log says who votes. */
    readonly founders: readonly string[],
    readonly storage: Storage,
    readonly machines: ReplicatedState,
    leaderChanged: () => void,
  ) {
    this.link = stack.service('link');
    this.state = new RaftState(storage.ballot, leaderChanged);
    // A crash can keep entries of a term and lose the term itself. No vote had left by then.
    this.state.tryAdvanceTerm(storage.log.last.term);
    this.history = new History(storage);
    this.applier = new Applier(stack, this.history, storage.snapshots, machines, options.max_log_size);
  }

  get timeoutTicks(): number {
    return Math.ceil(this.options.election_timeout / this.options.heartbeat_interval);
  }

  /** Whether this member's cluster id is final. */
  get isEstablished(): boolean {
    return this.applier.committed > 0 || (this.history.voters?.established ?? false);
  }

  get isVoter(): boolean {
    const { voters } = this.history;
    return voters !== undefined && isSeated(voters, this.stack.name, this.storage.diskId);
  }

  get names(): readonly string[] {
    return this.history.voters?.seats.map(({ name }) => name) ?? this.founders;
  }

  get from(): Sender {
    return {
      term: this.state.currentTerm(),
      cluster: this.history.voters?.clusterId ?? '',
      established: this.isEstablished,
      disk: this.storage.diskId,
    };
  }

  /** Names that the cluster does not know would wait for ever, or found a second cluster among themselves. */
  checkMembers(voters: readonly string[]): void {
    if (haveSameNames(voters, this.founders)) return;
    throw new QuorateError(
      'BAD_OPTION',
      `"members" is ${this.founders.join(',')}, but the cluster's voters are ${voters.join(',')}. Editing the list does not change the voters: put it back.`,
    );
  }

  /** The only way out, so that no message can leave before the term and vote behind it are on disk. */
  send(to: Member, header: Header, payload?: Buffer): void {
    this.state.whenDurable(() =>
      this.stack.send(to, ON_LINK.has(header.type) ? 'link' : 'urgent', header, payload),
    );
  }
}
