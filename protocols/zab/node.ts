import type { Setup } from '../../lib/consensus/context.js';
import type { Supporters } from '../../lib/consensus/franchise.js';
import { isSideHeader } from '../../lib/consensus/messages.js';
import { NodeAdmin, type ConsensusNode } from '../../lib/consensus/steward.js';
import type { Voter, Configuration } from '../../lib/consensus/voters.js';
import type { ConsensusStatus } from '../../lib/core/services/consensus.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import type { Notice } from '../../lib/core/notice.js';
import { ZabContext } from './context.js';
import { Discovery } from './discovery.js';
import { Election } from './election.js';
import { Follower } from './follower.js';
import { Leader } from './leader.js';
import { NO_EPOCH, type Header, type ZabHeader } from './messages.js';
import { formatZxid, lastZxid } from './zxid.js';

/** One life of one member: moves it between the states, and hands each message to the one that it is for. */
export class ZabNode implements ConsensusNode {
  readonly context: ZabContext;
  readonly admin: NodeAdmin;
  /** Exactly one of these four is set. */
  leader: Leader | undefined;
  #discovery: Discovery | undefined;
  #follower: Follower | undefined;
  #election: Election | undefined;
  #rounds = 0;
  #offices = 0;

  constructor(stack: Stack<ZabHeader>, setup: Setup, serverId: number) {
    const zab = (this.context = new ZabContext(stack, setup, serverId, {
      leaderChanged: () => this.admin.leaderChanged(),
      votersApplied: () => this.admin.pursueSoon(),
      stopped: () => this.#look(),
    }));
    this.admin = new NodeAdmin(this);
    zab.history.log.onDurable = () =>
      zab.scope.run(() => {
        (this.leader ?? this.#follower)?.onDurable();
        this.#election?.reviewSoon();
      });
    zab.scope.every(zab.options.heartbeat_interval, () => this.#tick());
    this.#look();
  }

  get #isLed(): boolean {
    return this.leader !== undefined || (this.#follower?.isLed ?? false);
  }

  status(): ConsensusStatus {
    const { isVoter, franchise, history } = this.context;
    const following = isVoter ? 'FOLLOWING' : 'OBSERVING';
    return {
      ...this.admin.status(!this.#follower && franchise.mayStand),
      state: this.#election ? 'LOOKING' : this.#follower ? following : 'LEADING',
      zxid: formatZxid(lastZxid(history)),
    };
  }

  leadFork(seats: readonly Voter[], after: { term: number; tokenFloor: number }): void {
    const zab = this.context;
    this.#leaveState();
    zab.state.accept(Math.max(after.term, zab.state.acceptedEpoch) + 1);
    zab.dropUnestablished();
    this.#lead(++this.#offices, zab.fork(seats, after.tokenFloor));
  }

  receive({ sender, payload }: Message, header: Header): void {
    const zab = this.context;
    if (!this.admin.admits(sender, header)) return;
    if (isSideHeader(header)) return this.admin.receive(sender, header);
    const follower = this.#follower?.leader.id === sender.id ? this.#follower : undefined;

    switch (header.type) {
      case 'notification':
        if (follower) this.#look();
        return this.#election ? this.#election.receive(sender, header) : this.#tellDecision(sender);
      case 'decided':
        if (follower && header.leader !== sender.name) this.#look();
        this.#election?.forget(sender.name);
        // Asking for it starts a search. Once it knows of us, it pings us.
        if (header.leader !== zab.stack.name) zab.link.peer(header.leader);
        return;
      case 'ping':
        if (follower) this.admin.failuresTolerated = header.failuresTolerated;
        return follower && header.office <= follower.office
          ? follower.onPing(header)
          : this.#onCall(sender, header);
      case 'takeOver':
        if (follower?.isLed && zab.isVoter && header.from.term === zab.state.acceptedEpoch)
          this.#discover(new Map(), header.from.term);
        return;
      case 'followerInfo':
      case 'ackEpoch':
      case 'stored':
      case 'ack':
      case 'pong':
        if (header.type === 'followerInfo' && this.#follower) this.#tellDecision(sender);
        return (this.leader ?? this.#discovery)?.receive(sender, header, payload);
      default:
        return follower?.receive(header, payload);
    }
  }

  notice(notice: Notice): void {
    const follower = this.#follower;
    if (notice.type === 'room') this.leader?.wake();
    else if (notice.type === 'found') this.admin.found(notice.member);
    else if (notice.type === 'link-reset') {
      (this.leader ?? this.#discovery ?? this.#election)?.linkReset(notice.name);
      if (follower?.leader.name === notice.name) follower.join();
    } else if (notice.type === 'disconnected') {
      // Only a hint. If the leader lives, its next ping brings us back.
      if (follower?.leader.id === notice.member.id) this.#look();
      this.#election?.forget(notice.member.name);
      this.admin.disconnected(notice.member);
    }
  }

  /** A ping from a leadership that we do not follow. */
  #onCall(sender: Member, { from, office, hasEpoch, succeeds, founders }: Header<'ping'>): void {
    const zab = this.context;
    const epoch = zab.state.acceptedEpoch;
    const isFree = this.#election !== undefined || this.#follower?.leader.id === sender.id;
    const supersedes = (hasEpoch && from.term > epoch) || (this.#isLed && succeeds === epoch);
    if (!zab.mayFollow(sender.name, from, founders) || !(isFree || supersedes)) return;
    this.#leaveState();
    this.#follower = new Follower(zab, sender, office, () => this.#look());
  }

  #tellDecision(to: Member): void {
    const zab = this.context;
    zab.send(to, { type: 'decided', from: zab.from, leader: this.#follower?.leader.name ?? zab.stack.name });
  }

  #leaveState(): void {
    (this.#election ?? this.#discovery ?? this.#follower)?.end();
    this.leader?.resign();
    this.leader = this.#discovery = this.#follower = this.#election = undefined;
    this.context.state.setLeader(undefined);
  }

  #look(): void {
    const lostLeader = this.#follower?.leader.name;
    this.#leaveState();
    this.#election = new Election(this.context, ++this.#rounds, lostLeader, (voters) =>
      this.#discover(voters),
    );
  }

  #discover(backers: Supporters, succeeds = NO_EPOCH, afterEpoch = 0): void {
    const zab = this.context;
    const office = ++this.#offices;
    this.#leaveState();
    this.#discovery = new Discovery(zab, { office, succeeds, afterEpoch }, (promisers, applicants) => {
      this.#leaveState();
      const leader = this.#lead(office, zab.franchise.founding(new Map([...backers, ...promisers])));
      for (const applicant of applicants) leader.adopt(applicant);
    });
  }

  #lead(office: number, fork: Configuration | undefined): Leader {
    const zab = this.context;
    // Deferred, because the layer above may be in the middle of a proposal.
    const renew = (afterEpoch: number): void =>
      zab.scope.env.clock.atTurnEnd(
        () => this.leader === leader && this.#discover(new Map(), NO_EPOCH, afterEpoch),
      );
    const leader: Leader = (this.leader = new Leader(zab, office, fork, renew));
    zab.state.setLeader(zab.stack.name);
    return leader;
  }

  #tick(): void {
    this.#election?.tick();
    if ((this.leader ?? this.#discovery ?? this.#follower)?.tick() === false) this.#look();
    this.admin.tick(this.#isLed);
  }
}
