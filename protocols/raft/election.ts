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

const REAL_VOTE = 0;
const MAX_BACKOFF_DOUBLINGS = 4;

/**
 * Voting and campaigning (the paper, section 5.2). Every candidacy follows a pre-vote (the dissertation,
 * section 9.6), which changes nothing, so a member with no leader can ask early and often.
 */
export class Election {
  #round = 0;
  /** Rounds overlap on a slow link, so an answer to any of them counts, from the first of this campaign on. */
  #firstRound = 0;
  #preVotes: Votes | undefined;
  readonly #preVotedAt = new Map<string, number>();
  /** Outlives later pre-votes in the same term, so that votes from slow disks still count. */
  #votes: Votes | undefined;
  /** The pre-votes behind this candidacy. A founder makes their senders voters too. */
  #wonPreVotes: Votes = new Map();
  /** Since we last heard from the leader, or gave our vote to someone who may be about to lead. */
  #silentTicks = Infinity;
  #candidaciesInARow = 0;
  #gaveWay = false;
  /** Having given way in vain, we do not do so again before our own answers can be here. */
  #insistsUntil = -Infinity;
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

  /** While this holds, we grant no pre-vote: one cut-off member must not depose a working leader. */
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
    this.#insistsUntil = -Infinity;
    this.abandon();
  }

  abandon(): void {
    this.#preVotes = this.#votes = undefined;
  }

  /** Silence is counted in ticks, so a member that was stalled itself does not blame the leader. */
  tick(): void {
    const { state, peers } = this;
    if (state.leader() === peers.self) return;
    if (++this.#silentTicks > this.#silenceTicks && state.leader()) this.leaderLost();
  }

  leaderLost(): void {
    this.#silentTicks = Infinity;
    this.state.setLeader(undefined);
    this.campaignSoon();
  }

  campaignSoon(): void {
    if (!this.state.leader() && !this.#votes && !this.#gaveWay)
      this.#schedule(this.env.random.fraction() / 5);
  }

  /** `awaitsVotes`: we or another may be about to win, which takes a round trip to show. */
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
    const isUpToDate = lead >= 0 && (last.index > 0 || this.bootstrap.mayFoundWith(candidate.name, founders));
    // After a split vote, the one that we voted for may try again at once.
    const isOurChoice = !this.state.leader() && this.state.votedFor() === candidate.name;
    const granted =
      isUpToDate &&
      (round === REAL_VOTE ? this.state.canVoteFor(candidate.name) : isOurChoice || !this.#hearsLeader);
    if (granted && round === REAL_VOTE) {
      this.state.setVotedFor(candidate.name);
      // Its first heartbeat is a round trip away.
      this.#silentTicks = -this.timeouts.roundTripTicks(candidate);
    }
    const hasPriority = (lead > 0 || candidate.name < this.peers.self) && this.#now >= this.#insistsUntil;
    // Of two that ask at the same moment, one gives way, or they would split the vote.
    if (granted && (round === REAL_VOTE || hasPriority)) this.#preVotes = undefined;
    // For the same reason we give one that asked first the time to become a candidate. Only once, in case it cannot win.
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
    const { roundTripMs } = this.timeouts;
    if (this.#gaveWay) this.#insistsUntil = this.#now + 1.25 * roundTripMs;
    this.#gaveWay = false;
    if (!this.#preVotes) this.#firstRound = this.#round + 1;
    // A voter that was behind us long ago may have found a leader since.
    for (const [name, at] of this.#preVotedAt)
      if (this.#now - at > roundTripMs) this.#preVotedAt.delete(name);
    const recent = [...(this.#preVotes ?? [])].filter(([name]) => this.#preVotedAt.has(name));
    this.#preVotes = new Map([...recent, [this.peers.self, this.peers.from]]);
    this.#ask(++this.#round);
    this.#count();
  }

  /** A leader that has given up on us would otherwise never look for us again. */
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
    // Our own vote counts like any other: once it is on disk.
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
