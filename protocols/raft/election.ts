import type { Bootstrap } from '../../lib/consensus/cluster/bootstrap.js';
import type { ElectionRules, Votes } from '../../lib/consensus/cluster/election-rules.js';
import type { NodeEnv } from '../../lib/consensus/io/node-env.js';
import type { Peers } from '../../lib/consensus/io/peers.js';
import type { Timeouts } from '../../lib/consensus/io/timeouts.js';
import type { LeaderClock } from '../../lib/consensus/log/leader-clock.js';
import { comparePositions } from '../../lib/storage/position.js';
import type { Timer } from '../../lib/util/clock.js';
import type { Member } from '../../lib/core/member.js';
import type { Header } from './messages.js';
import type { RaftState } from './raft-state.js';

/** The `round` of a real vote. Pre-vote rounds count from 1. */
const REAL_VOTE = 0;
const MAX_BACKOFF_DOUBLINGS = 4;

/**
 * Leader election (Raft paper, section 5.2). A pre-vote comes before each candidacy (Ongaro's dissertation,
 * section 9.6). A pre-vote starts no new term, so a member with no leader can ask early and often.
 */
export class Election {
  #round = 0;
  /**
   * The first pre-vote round of this campaign. Rounds overlap on a slow link, so answers to all later rounds count too.
   */
  #firstRound = 0;
  #preVotes: Votes | undefined;
  readonly #preVotedAt = new Map<string, number>();
  /**
   * The real votes. They are kept through later pre-votes in the same term, so that votes from slow disks still count.
   */
  #votes: Votes | undefined;
  /** The pre-votes that started this candidacy. At a founding, their senders become voters too. */
  #wonPreVotes: Votes = new Map();
  /** Ticks since this member last heard from the leader, or voted for a candidate. */
  #silentTicks = Infinity;
  /** The pause that the leader's last heartbeat announced. */
  #pauseTicks = 0;
  #candidaciesInARow = 0;
  /** This member has postponed its campaign in favour of another member's. */
  #gaveWay = false;
  /** After giving way in vain, this member keeps its own pre-votes until this time, so that its answers can arrive. */
  #keepsPreVotesUntil = -Infinity;
  #timer: Timer | undefined;

  constructor(
    private readonly env: NodeEnv,
    private readonly peers: Peers<Header>,
    private readonly timeouts: Timeouts,
    private readonly state: RaftState,
    private readonly rules: ElectionRules,
    private readonly bootstrap: Pick<Bootstrap, 'proposedFounders' | 'mayFoundWith' | 'awaitsFounders'>,
    private readonly leaderClock: Pick<LeaderClock, 'shared' | 'heardFromVoter'>,
    private readonly events: { termChanged(): void; won(votes: Votes): void },
  ) {}

  get isCampaigning(): boolean {
    return this.#preVotes !== undefined || this.#votes !== undefined;
  }

  /** While true, this member refuses pre-votes, so that a partitioned member cannot depose a working leader. */
  get #hearsLeader(): boolean {
    return this.state.leader() === this.peers.self || this.#silentTicks <= this.#silenceTicks / 2;
  }

  get #silenceTicks(): number {
    const { state } = this;
    return this.timeouts.silenceTicks(this.peers.all().find(({ name }) => name === state.leader()));
  }

  get #now(): number {
    return this.env.clock.now();
  }

  heardFromLeader(): void {
    this.#silentTicks = this.#candidaciesInARow = 0;
    this.#gaveWay = false;
    this.#keepsPreVotesUntil = -Infinity;
    this.abandon();
  }

  expectPause(pauseMs: number): void {
    this.#pauseTicks = this.timeouts.announcedTicks(pauseMs);
  }

  abandon(): void {
    this.#preVotes = this.#votes = undefined;
  }

  /** Silence is counted in ticks, so that a stall of this process is not taken for a failure of the leader. */
  tick(): void {
    const { state, peers } = this;
    if (state.leader() === peers.self) return;
    if (++this.#silentTicks > this.#silenceTicks + this.#pauseTicks && state.leader()) this.leaderLost();
  }

  leaderLost(): void {
    this.#silentTicks = Infinity;
    this.#pauseTicks = 0;
    this.state.setLeader(undefined);
    this.campaignSoon();
  }

  campaignSoon(): void {
    if (!this.state.leader() && !this.#votes && !this.#gaveWay)
      this.#schedule(this.env.random.fraction() / 5);
  }

  /** `awaitsVotes` adds a round trip to the delay, because an election is in progress and needs that long to finish. */
  campaignLater(awaitsVotes = false): void {
    const backoff = 2 ** Math.min(this.#candidaciesInARow, MAX_BACKOFF_DOUBLINGS);
    const votingTicks = awaitsVotes ? this.timeouts.ticksIn(1.25 * this.timeouts.roundTripMs) : 0;
    this.#schedule((backoff + votingTicks) * (1 + this.env.random.fraction()));
  }

  /** For a leadership transfer, which needs no pre-vote. */
  campaignNow(): void {
    this.#becomeCandidate(new Map());
  }

  onRequestVote(candidate: Member, { from: { last }, round, founders }: Header<'requestVote'>): void {
    const lead = comparePositions(last, this.peers.from.last);
    // The election restriction (Raft paper, section 5.4.1). A candidate with an empty log wants to found a cluster.
    const isUpToDate = lead >= 0 && (last.index > 0 || this.bootstrap.mayFoundWith(candidate.name, founders));
    // After a split vote, the candidate that we voted for gets our pre-vote again without a wait.
    const isOurChoice = !this.state.leader() && this.state.votedFor() === candidate.name;
    const granted =
      isUpToDate &&
      (round === REAL_VOTE ? this.state.canVoteFor(candidate.name) : isOurChoice || !this.#hearsLeader);
    if (granted && round === REAL_VOTE) {
      this.state.setVotedFor(candidate.name);
      // The candidate's first heartbeat is a round trip away.
      this.#silentTicks = -this.timeouts.roundTripTicks(candidate);
    }
    const hasPriority =
      (lead > 0 || candidate.name < this.peers.self) && this.#now >= this.#keepsPreVotesUntil;
    // If two members ask for pre-votes at once, the one with lower priority gives way, or they would split the vote.
    if (granted && (round === REAL_VOTE || hasPriority)) this.#preVotes = undefined;
    // Postpone our own campaign, so that the requester has time to win. Do so only once, in case it cannot win.
    if (granted && !this.#preVotes && !this.#gaveWay) {
      this.#gaveWay = true;
      this.campaignLater(true);
    }
    this.peers.send(candidate, {
      type: 'vote',
      from: this.peers.from,
      round,
      granted,
      time: this.leaderClock.shared,
    });
  }

  onVote(voter: Member, { from, round, granted, time }: Header<'vote'>): void {
    if (!granted && round >= this.#firstRound) this.#preVotes?.delete(voter.name);
    if (!granted) return;
    this.leaderClock.heardFromVoter(time);
    if (round === REAL_VOTE) this.#votes?.set(voter.name, from);
    else if (this.#preVotes && round >= this.#firstRound) {
      this.#preVotes.set(voter.name, from);
      this.#preVotedAt.set(voter.name, this.#now);
    }
    this.#count();
  }

  #schedule(heartbeats: number): void {
    this.#timer?.cancel();
    this.#timer = this.env.clock.after(heartbeats * this.timeouts.heartbeatMs, () => this.#preVote());
  }

  #preVote(): void {
    if (this.state.leader()) return;
    this.campaignLater();
    if (!this.rules.canCampaign) return this.#sayHello();
    if (this.#hearsLeader) return;
    // Our own vote is still on its way to disk. A new term would only start that write again, perhaps for ever.
    if (this.#votes && !this.#votes.has(this.peers.self)) return;
    const { roundTripMs } = this.timeouts;
    if (this.#gaveWay) this.#keepsPreVotesUntil = this.#now + 1.25 * roundTripMs;
    this.#gaveWay = false;
    if (!this.#preVotes) this.#firstRound = this.#round + 1;
    // Drop pre-votes older than a round trip, because their senders may have found a leader since.
    for (const [name, at] of this.#preVotedAt)
      if (this.#now - at > roundTripMs) this.#preVotedAt.delete(name);
    const recent = [...(this.#preVotes ?? [])].filter(([name]) => this.#preVotedAt.has(name));
    this.#preVotes = new Map([...recent, [this.peers.self, this.peers.from]]);
    this.#ask(++this.#round);
    this.#count();
  }

  /** A member that cannot campaign announces itself, because a leader that has dropped it no longer looks for it. */
  #sayHello(): void {
    for (const peer of this.peers.whomToAsk(this.rules.voterNames, this.env.random))
      this.peers.send(peer, { type: 'hello', from: this.peers.from });
  }

  #becomeCandidate(preVotes: Votes): void {
    const { state, peers } = this;
    this.#wonPreVotes = preVotes;
    const term = state.advanceTermForElection();
    state.setVotedFor(peers.self);
    this.events.termChanged();
    this.campaignLater(true);
    this.#candidaciesInARow++;
    this.#votes = new Map();
    this.#ask(REAL_VOTE);
    // Our own vote counts only once it is on disk, like any other.
    state.whenDurable(() => {
      if (state.currentTerm() !== term) return;
      this.#votes?.set(peers.self, this.peers.from);
      this.env.run(() => this.#count());
    });
  }

  #ask(round: number): void {
    const founders = this.bootstrap.proposedFounders;
    const request = {
      type: 'requestVote',
      from: this.peers.from,
      round,
      founders,
    } as const;
    for (const name of this.rules.voterNames) {
      const peer = this.peers.find(name);
      if (peer) this.peers.send(peer, request);
    }
  }

  #count(): void {
    const { rules } = this;
    const votes = this.#votes;
    if (votes && rules.isQuorum(votes)) {
      this.abandon();
      this.#candidaciesInARow = 0;
      this.events.won(new Map([...this.#wonPreVotes, ...votes]));
    } else if (
      this.#preVotes &&
      rules.isQuorum(this.#preVotes) &&
      !this.bootstrap.awaitsFounders(this.#preVotes)
    ) {
      this.#becomeCandidate(this.#preVotes);
    }
  }
}
