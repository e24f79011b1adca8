import { VACANT } from '../../lib/consensus/voters.js';
import type { ConsensusStatus, ReplicatedState } from '../../lib/core/consensus.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import type { Notice } from '../../lib/core/notice.js';
import type { Storage } from '../../lib/storage/types.js';
import { RaftContext } from './context.js';
import { Election, type Supporters } from './election.js';
import { Follower } from './follower.js';
import { Leader } from './leader.js';
import type { Header, RaftHeader } from './messages.js';
import type { RaftOptions } from './options.js';

const LEADERLESS_WARNING_MS = 5000;

const isFromLeader = (header: Header): header is Header<'append' | 'heartbeat' | 'snapshot'> =>
  header.type === 'append' || header.type === 'heartbeat' || header.type === 'snapshot';

/** One running member: checks each message's cluster and term, and hands it to the role that it is for. */
export class RaftNode {
  leader: Leader | undefined;
  readonly #raft: RaftContext;
  readonly #election: Election;
  readonly #follower: Follower;
  #leaderlessTicks = 0;

  constructor(
    stack: Stack<RaftHeader>,
    options: RaftOptions,
    founders: readonly string[],
    storage: Storage,
    machines: ReplicatedState,
  ) {
    this.#raft = new RaftContext(stack, options, founders, storage, machines, () => this.#leaderChanged());
    if (this.#raft.isEstablished) this.#raft.checkMembers(this.#raft.names);
    this.#election = new Election(this.#raft, {
      termChanged: () => this.#termChanged(),
      won: (supporters) => this.#lead(supporters),
    });
    this.#follower = new Follower(this.#raft);
    storage.log.onDurable = () => (this.leader ? this.leader.advanceCommit() : this.#follower.acknowledge());
    stack.every(options.heartbeat_interval, () => this.#tick());
    this.#election.campaignSoon();
  }

  status(): ConsensusStatus {
    const { state, applier, isVoter, history } = this.#raft;
    const standing = this.#election.isCampaigning ? 'candidate' : isVoter ? 'follower' : 'learner';
    return {
      role: this.leader ? 'leader' : standing,
      leader: state.leader(),
      term: state.currentTerm(),
      commitIndex: applier.committed,
      appliedIndex: applier.applied,
      snapshotIndex: applier.snapshotIndex,
      voters: history.voters?.seats.filter(({ disk }) => disk).map(({ name }) => name) ?? [],
    };
  }

  receive({ sender, payload }: Message, header: Header): void {
    const raft = this.#raft;
    if (!raft.link.accepts(sender)) return;
    if (header.type === 'refusal' && header.from.established && !raft.history.voters)
      raft.checkMembers(header.voters);
    const isRequest = isFromLeader(header) || header.type === 'requestVote';
    if (!this.#isOurCluster(sender, header, isRequest) || !this.#isCurrent(header.from.term)) {
      if (isRequest) raft.send(sender, { type: 'refusal', from: raft.from, voters: raft.names });
      return;
    }

    if (isFromLeader(header)) {
      this.#election.heardFromLeader();
      raft.state.setLeader(sender.name);
      this.#follower.receive(sender, header, payload);
    } else if (header.type === 'requestVote') this.#election.onRequest(sender, header);
    else if (header.type === 'vote') this.#election.onVote(sender, header);
    else if (header.type !== 'refusal') this.leader?.receive(sender.name, header);
  }

  notice(notice: Notice): void {
    if (notice.type === 'room') this.leader?.wake();
    else if (notice.type === 'link-reset') {
      this.leader?.linkReset(notice.name);
      this.#election.campaignSoon();
    } else if (notice.type === 'disconnected' && this.#follower.follows(notice.member)) {
      // Only a hint. If the others still hear the leader, they turn the pre-vote down.
      if (this.#raft.state.leader()) this.#election.leaderLost();
    }
  }

  /** Checked before the term, so that another cluster cannot even unseat our leader. */
  #isOurCluster({ name }: Member, { from }: Header, isRequest: boolean): boolean {
    const raft = this.#raft;
    if (from.established) this.#election.sawCluster = true;
    const ours = raft.history.voters?.clusterId;
    if (!raft.isEstablished || from.cluster === ours) return true;
    if (from.established) {
      raft.stack.drop(
        `a message from ${name}, whose data belongs to cluster ${from.cluster} and not to ${ours ?? ''}. ` +
          'The two were founded apart. Choose one, and empty the data directories of the other.',
      );
    }
    // A member that is still empty may answer us, but not lead us.
    return !from.established && !isRequest;
  }

  #isCurrent(term: number): boolean {
    const order = this.#raft.state.tryAdvanceTerm(term);
    if (order > 0) this.#termChanged();
    return order >= 0;
  }

  #termChanged(): void {
    this.#election.abandon();
    this.#follower.termChanged();
    this.#raft.machines.leaderChanged();
  }

  #lead(supporters: Supporters): void {
    const raft = this.#raft;
    this.leader = new Leader(raft, supporters);
    raft.state.setLeader(raft.stack.name);
  }

  #leaderChanged(): void {
    const { state, stack, machines } = this.#raft;
    stack.log.info({ leader: state.leader(), term: state.currentTerm() }, 'Leader changed');
    if (state.leader() !== stack.name) {
      this.leader?.resign();
      this.leader = undefined;
    }
    if (!state.leader()) this.#election.campaignLater();
    machines.leaderChanged();
  }

  #tick(): void {
    const { state, options } = this.#raft;
    this.#election.tick();
    if (this.leader && !this.leader.tick()) state.setLeader(undefined);
    this.#leaderlessTicks = state.leader() ? 0 : this.#leaderlessTicks + 1;
    if (this.#leaderlessTicks === Math.ceil(LEADERLESS_WARNING_MS / options.heartbeat_interval))
      this.#explainWait();
  }

  #explainWait(): void {
    const { names, stack, link, history } = this.#raft;
    const missing = names.filter((name) => name !== stack.name && !link.peer(name));
    const lostDisk =
      !history.voters && this.#election.sawCluster
        ? ' This member is empty, and cannot vote until a leader admits it.'
        : '';
    const notFound =
      missing.length > 0
        ? ` Not found: ${missing.join(', ')}. Check that they run, and the list of hosts.`
        : '';
    const unseated =
      history.voters?.seats.filter(({ disk }) => disk === VACANT).map(({ name }) => name) ?? [];
    const noVote =
      unseated.length > 0 ? ` No vote yet, until a leader admits them: ${unseated.join(', ')}.` : '';
    stack.log.warn(
      {},
      `There is no leader. It takes a majority of ${names.join(', ')}.${notFound}${noVote}${lostDisk}`,
    );
  }
}
