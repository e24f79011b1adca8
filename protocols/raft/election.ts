import type { Supporters } from '../../lib/consensus/franchise.js';
import { comparePositions } from '../../lib/storage/position.js';
import type { Timer } from '../../lib/util/clock.js';
import type { Member } from '../../lib/core/member.js';
import type { RaftContext } from './context.js';
import type { Header } from './messages.js';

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
  #preVotes: Supporters | undefined;
  readonly #preVotedAt = new Map<string, number>();
  /** Outlives later pre-votes in the same term, so that votes from slow disks still count. */
  #votes: Supporters | undefined;
  /** Those who backed the pre-vote behind this candidacy. A founder gives them seats. */
  #backers: Supporters = new Map();
  /** Since we last heard from the leader, or gave our vote to someone who may be about to lead. */
  #silentTicks = Infinity;
  #candidaciesInARow = 0;
  #gaveWay = false;
  /** Having given way in vain, we do not do so again before our own answers can be here. */
  #insistsUntil = -Infinity;
  #timer: Timer | undefined;

  constructor(
    private readonly raft: RaftContext,
    private readonly events: { termChanged(): void; won(supporters: Supporters): void },
  ) {}

  get isCampaigning(): boolean {
    return this.#preVotes !== undefined || this.#votes !== undefined;
  }

  /** While this holds, we back no challenger: one cut-off member must not unseat a working leader. */
  get #isLoyal(): boolean {
    return this.raft.state.leader() === this.raft.stack.name || this.#silentTicks <= this.#silenceTicks / 2;
  }

  get #silenceTicks(): number {
    const { state, link } = this.raft;
    return this.raft.silenceTicks(link.peers().find(({ name }) => name === state.leader()));
  }

  get #now(): number {
    return this.raft.stack.env.clock.now();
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
    const { state, stack } = this.raft;
    if (state.leader() === stack.name) return;
    if (++this.#silentTicks > this.#silenceTicks && state.leader()) this.leaderLost();
  }

  leaderLost(): void {
    this.#silentTicks = Infinity;
    this.raft.state.setLeader(undefined);
    this.campaignSoon();
  }

  campaignSoon(): void {
    if (!this.raft.state.leader() && !this.#votes && !this.#gaveWay)
      this.#schedule(this.raft.stack.env.random.fraction() / 5);
  }

  /** `awaitsVotes`: we or another may be about to win, which takes a round trip to show. */
  campaignLater(awaitsVotes = false): void {
    const { raft } = this;
    const backoff = 2 ** Math.min(this.#candidaciesInARow, MAX_BACKOFF_DOUBLINGS);
    const votingTicks = awaitsVotes ? raft.ticksIn(1.25 * raft.roundTripMs) : 0;
    this.#schedule((backoff + votingTicks) * (1 + raft.stack.env.random.fraction()));
  }

  standNow(): void {
    if (this.raft.isVoter) this.#stand(new Map());
  }

  onRequest(candidate: Member, { from: { last }, round, founders }: Header<'requestVote'>): void {
    const { raft } = this;
    const lead = comparePositions(last, raft.history.log.last);
    const isFit = lead >= 0 && (last.index > 0 || raft.franchise.mayFoundWith(candidate.name, founders));
    // After a split vote, the one that we voted for may try again at once.
    const isOurChoice = !raft.state.leader() && raft.state.votedFor() === candidate.name;
    const granted =
      isFit && (round === REAL_VOTE ? raft.state.canVoteFor(candidate.name) : isOurChoice || !this.#isLoyal);
    if (granted && round === REAL_VOTE) {
      raft.state.setVotedFor(candidate.name);
      // Its first heartbeat is a round trip away.
      this.#silentTicks = -raft.roundTripTicks(candidate);
    }
    const hasPriority = (lead > 0 || candidate.name < raft.stack.name) && this.#now >= this.#insistsUntil;
    // Of two that ask at the same moment, one gives way, or they would split the vote.
    if (granted && (round === REAL_VOTE || hasPriority)) this.#preVotes = undefined;
    // For the same reason we give one that asked first the time to stand. Only once, in case it cannot win.
    if (granted && !this.#preVotes && !this.#gaveWay) {
      this.#gaveWay = true;
      this.campaignLater(true);
    }
    raft.send(candidate, {
      type: 'vote',
      from: raft.from,
      round,
      granted,
      time: raft.leaderClock.shared,
    });
  }

  onVote(voter: Member, { from, round, granted, time }: Header<'vote'>): void {
    if (!granted && round >= this.#firstRound) this.#preVotes?.delete(voter.name);
    if (!granted) return;
    this.raft.leaderClock.heardFromElector(time);
    if (round === REAL_VOTE) this.#votes?.set(voter.name, from);
    else if (this.#preVotes && round >= this.#firstRound) {
      this.#preVotes.set(voter.name, from);
      this.#preVotedAt.set(voter.name, this.#now);
    }
    this.#count();
  }

  #schedule(heartbeats: number): void {
    const { scope, options } = this.raft;
    this.#timer?.cancel();
    this.#timer = scope.env.clock.after(heartbeats * options.heartbeat_interval, () => this.#preVote());
  }

  #preVote(): void {
    const { raft } = this;
    if (raft.state.leader()) return;
    this.campaignLater();
    if (!raft.franchise.mayStand) return this.#knock();
    if (this.#isLoyal) return;
    const { roundTripMs } = raft;
    if (this.#gaveWay) this.#insistsUntil = this.#now + 1.25 * roundTripMs;
    this.#gaveWay = false;
    if (!this.#preVotes) this.#firstRound = this.#round + 1;
    // A voter that was behind us long ago may have found a leader since.
    for (const [name, at] of this.#preVotedAt)
      if (this.#now - at > roundTripMs) this.#preVotedAt.delete(name);
    const recent = [...(this.#preVotes ?? [])].filter(([name]) => this.#preVotedAt.has(name));
    this.#preVotes = new Map([...recent, ...raft.franchise.ownSupport()]);
    this.#ask(++this.#round);
    this.#count();
  }

  /** A leader that has given up on us would otherwise never look for us again. */
  #knock(): void {
    const { raft } = this;
    for (const peer of raft.whomToAsk()) raft.send(peer, { type: 'knock', from: raft.from });
  }

  #stand(backers: Supporters): void {
    const { state, stack } = this.raft;
    this.#backers = backers;
    const term = state.advanceTermForElection();
    state.setVotedFor(stack.name);
    this.events.termChanged();
    this.campaignLater(true);
    this.#candidaciesInARow++;
    this.#votes = new Map();
    this.#ask(REAL_VOTE);
    // Our own vote counts like any other: once it is on disk.
    state.whenDurable(() => {
      if (state.currentTerm() !== term) return;
      this.#votes?.set(stack.name, this.raft.from);
      this.raft.scope.run(() => this.#count());
    });
  }

  #ask(round: number): void {
    const { raft } = this;
    const founders = raft.franchise.proposedFounders;
    const request = {
      type: 'requestVote',
      from: raft.from,
      round,
      founders,
    } as const;
    for (const name of raft.names) {
      const peer = name === raft.stack.name ? undefined : raft.link.peer(name);
      if (peer) raft.send(peer, request);
    }
  }

  #count(): void {
    const { franchise } = this.raft;
    const votes = this.#votes;
    if (votes && franchise.isMajority(votes)) {
      this.abandon();
      this.#candidaciesInARow = 0;
      this.events.won(new Map([...this.#backers, ...votes]));
    } else if (
      this.#preVotes &&
      franchise.isMajority(this.#preVotes) &&
      !franchise.awaitsFounders(this.#preVotes)
    ) {
      this.#stand(this.#preVotes);
    }
  }
}
