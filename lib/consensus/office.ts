import { correctionCodec, RecordKind, votersCodec } from './records.js';
import { ReadRounds } from './read-rounds.js';
import { ProgressTracker } from './roll.js';
import { VoterChanges, type Leadership } from './voter-changes.js';
import { isQuorum, namesOf, VACANT, type Configuration } from './voters.js';
import type { Member } from '../core/member.js';
import { NO_BYTES } from '../core/message.js';
import type { Context } from './context.js';
import type { LeaderClock } from './leader-clock.js';
import type { Sender } from './messages.js';
import type { Progress } from './progress.js';

export const MAX_UNAPPLIED_BYTES = 64 * 2 ** 20;
const HUNG_DISK_TIMEOUTS = 5;

/** A protocol's way of bringing one follower's log into line with the leader's, and keeping it there. */
export interface Replicator {
  readonly progress: Progress;
  /** Sends what the follower lacks, as far as the windows allow. */
  pump(): void;
  /** Whatever was under way may be lost, and the follower may be a new process. */
  restart(): void;
  tick(): void;
}

/** One term or epoch of leadership: what is appended, and when it is committed. */
export abstract class BaseLeader<F extends Replicator = Replicator> implements Leadership {
  readonly roll: ProgressTracker;
  readonly changes: VoterChanges;
  readonly clock: LeaderClock;
  protected readonly feeds = new Map<string, F>();
  readonly #reads = new ReadRounds();
  /** The first entry of this term. Until it commits, we do not know all that earlier leaders committed. */
  readonly #firstIndex: number;
  readonly #flushSoon: () => void;
  /** A commit wakes callers, whose next commands can then carry the news of it. */
  readonly #flushNextTurn: () => void;
  protected hasResigned = false;
  #isReviewDue = true;
  #tokenFloor = 0;
  #sharedVersion = 0;
  #disk = { durableIndex: 0, stuckTicks: 0 };
  /** While this is set, the log takes nothing, so that the successor can have all of it. */
  #handover: { readonly name: string; ticks: number; isTold: boolean } | undefined;

  /** With `fork`, the term begins a new cluster. */
  constructor(
    private readonly context: Context,
    fork: Configuration | undefined,
    private readonly feedFor: (name: string) => F,
  ) {
    const names = fork ? namesOf(fork) : context.names;
    this.clock = context.leaderClock.takeOffice(names, context.history.latestTime);
    context.integrity.confirm();
    this.roll = new ProgressTracker(context.stack.name);
    this.changes = new VoterChanges(this, this.roll, context.helm, context.options.observers ?? []);
    this.#flushSoon = context.scope.oncePerTurn(() => this.#flush());
    this.#flushNextTurn = context.scope.oncePerTurn(this.#flushSoon);
    this.#firstIndex = context.history.log.last.index + 1;
    for (const name of names) this.#enrol(name);
    for (const { name } of context.link.peers()) this.#enrol(name);
    if (fork) this.changeVoters(fork);
    else this.#append(RecordKind.noOp, NO_BYTES, 1);
    context.scope.env.clock.atTurnEnd(() => this.hasResigned || this.#sendHeartbeats());
  }

  get voters(): Configuration {
    return this.context.history.voters as Configuration;
  }

  get isSettled(): boolean {
    return this.#isCommitted && this.voters.established && !this.#handover;
  }

  get isLeaving(): boolean {
    return this.context.isLeaving;
  }

  get failuresTolerated(): number {
    return Math.max(0, this.roll.spareVoters(this.voters));
  }

  get #isCommitted(): boolean {
    return this.context.applier.committed >= Math.max(this.#firstIndex, this.context.history.votersIndex);
  }

  resign(): void {
    this.hasResigned = true;
    for (const { progress } of this.feeds.values()) progress.snapshot?.end();
  }

  propose(data: Buffer, count: number): boolean {
    const { history, applier } = this.context;
    const unappliedBytes = history.log.bytesAfter(Math.max(applier.applied, history.log.base.index));
    if (!this.voters.established || this.#handover || unappliedBytes >= MAX_UNAPPLIED_BYTES) return false;
    this.#append(RecordKind.commands, data, count);
    return true;
  }

  confirmRead(confirmed: (index: number) => void): void {
    this.#reads.add(confirmed);
    this.#flushSoon();
  }

  changeVoters(voters: Configuration): void {
    this.context.stack.log.info({ voters }, 'Changing the voters');
    this.#isReviewDue = true;
    this.#append(RecordKind.voters, votersCodec.encode(voters), 1);
  }

  raiseTokenFloor(floor: number): void {
    this.#tokenFloor = Math.max(this.#tokenFloor, floor);
    this.review();
  }

  /** Ongaro's dissertation, section 3.10. */
  handOver(name: string): void {
    this.#handover = { name, ticks: 0, isTold: false };
    this.#flushSoon();
  }

  linkReset(name: string): void {
    const feed = this.feeds.get(name);
    if (feed) feed.restart();
    else this.#enrol(name);
    if (this.#handover?.name === name) this.#endHandover();
    this.#sharedVersion = 0;
    this.#shareAcknowledgements();
    this.#sendHeartbeats([name]);
  }

  /** False if we must step down: a majority has been silent for too long (check-quorum), or our disk has. */
  tick(): boolean {
    const { link, names, timeoutTicks } = this.context;
    const peers = new Map(link.peers().map((peer) => [peer.name, peer]));
    for (const [name, feed] of this.feeds) {
      feed.progress.roundTripTicks = this.context.roundTripTicks(peers.get(name));
      if (peers.has(name) || names.includes(name)) feed.tick();
      else this.#dismiss(feed);
    }
    if (this.#handover && ++this.#handover.ticks > timeoutTicks) this.#endHandover();
    else if (this.#handover) this.#handover.isTold = false;
    this.clock.review(names);
    const byMs = this.isSettled ? this.clock.catchUp(names) : 0;
    if (byMs > 0) this.#append(RecordKind.correction, correctionCodec.encode({ byMs }), 1);
    this.#shareAcknowledgements();
    this.#sendHeartbeats();
    this.review();
    const { electorate, helm } = this.context;
    if (helm && !isQuorum(electorate, ({ disk }) => disk !== VACANT && !helm.isDead(disk))) return false;
    return this.roll.hearsMajority(electorate, 2 * timeoutTicks) && !this.#hasHungDisk();
  }

  /** Our own disk is one voice among the others: a majority can commit before it has synced. */
  advanceCommit(): void {
    const { applier } = this.context;
    const index = this.roll.quorumValue(this.context.electorate, this.ownMatch, ({ match }) => match);
    // An older term's entry may still be replaced although a majority holds it (the Raft paper, section 5.4.2).
    if (index >= this.#firstIndex) applier.commit(index);
    this.#flushNextTurn();
  }

  wake(): void {
    this.#flushSoon();
  }

  /** Something has happened that bears on who should vote. */
  review(): void {
    this.#isReviewDue = true;
    this.#flushSoon();
  }

  protected abstract sendHeartbeat(peer: Member, feed: F, round: number): void;

  /** How far the leader's own copy counts towards a commit. */
  protected get ownMatch(): number {
    return this.context.history.log.durableIndex;
  }

  protected heardFrom(name: string, from: Sender): F | undefined {
    const feed = this.feeds.get(name);
    if (feed?.progress.heardFrom(from)) this.#isReviewDue = true;
    return feed;
  }

  /** The follower's log is ours and durable up to `match`, and it has answered this round of reads. */
  protected acknowledged({ progress }: F, match: number, round: number): void {
    const wasCaughtUp = progress.isCaughtUp;
    progress.report(Math.min(match, this.context.history.log.last.index));
    if (progress.isCaughtUp !== wasCaughtUp) this.#isReviewDue = true;
    if (round > progress.round) {
      progress.round = round;
      this.#confirmReads();
    }
    this.advanceCommit();
  }

  #shareAcknowledgements(): void {
    const { context, roll } = this;
    const { applier, commitMark, history, options, link } = context;
    if (options.storage === 'memory') return;
    const { acknowledgements } = commitMark;
    const list = this.voters.seats.map((seat) => {
      const match = seat.name === roll.leader ? history.log.durableIndex : (roll.seated(seat)?.match ?? 0);
      return { disk: seat.disk, index: Math.min(match, applier.committed) };
    });
    acknowledgements.add(list);
    if (acknowledgements.version === this.#sharedVersion) return;
    this.#sharedVersion = acknowledgements.version;
    for (const peer of link.peers())
      context.send(peer, { type: 'acknowledged', from: context.from, list: acknowledgements.list });
  }

  #enrol(name: string): void {
    if (name === this.context.stack.name || this.feeds.has(name)) return;
    const feed = this.feedFor(name);
    this.feeds.set(name, feed);
    this.roll.followers.set(name, feed.progress);
  }

  #dismiss({ progress }: F): void {
    progress.snapshot?.end();
    this.feeds.delete(progress.name);
    this.roll.followers.delete(progress.name);
  }

  /** Others commit without it for now, but our next snapshot would hang, and with it every proposal. */
  #hasHungDisk(): boolean {
    const { history, applier, stack, timeoutTicks } = this.context;
    const { durableIndex } = history.log;
    const isStuck = durableIndex === this.#disk.durableIndex && durableIndex < applier.committed;
    this.#disk = { durableIndex, stuckTicks: isStuck ? this.#disk.stuckTicks + 1 : 0 };
    if (this.#disk.stuckTicks <= HUNG_DISK_TIMEOUTS * timeoutTicks) return false;
    stack.log.warn({}, 'The disk has not finished a write for seconds. This member gives up the lead.');
    return true;
  }

  #append(kind: number, data: Buffer, count: number): void {
    const { history, state } = this.context;
    const time = this.clock.now();
    history.append({ index: history.log.last.index + 1, count, term: state.currentTerm(), time, kind, data });
    this.#flushSoon();
  }

  #flush(): void {
    if (this.hasResigned) return;
    const { applier } = this.context;
    if (this.#isReviewDue && this.#isCommitted) this.#reviewVoters();
    for (const feed of this.feeds.values()) feed.pump();
    if (this.#handover) this.#tellSuccessor(this.#handover);
    if (applier.committed < this.#firstIndex || !this.#reads.begin(applier.committed)) return;
    this.#sendHeartbeats(this.context.names);
    this.#confirmReads();
  }

  #reviewVoters(): void {
    this.#isReviewDue = false;
    const tokenFloor = this.#tokenFloor;
    if (this.isSettled && tokenFloor > this.voters.tokenFloor)
      return this.changeVoters({ ...this.voters, tokenFloor });
    if (this.voters.established) return this.changes.review();
    this.changeVoters({ ...this.voters, established: true });
    this.context.machines.leaderChanged();
  }

  #tellSuccessor(handover: { readonly name: string; isTold: boolean }): void {
    const { context } = this;
    const peer = context.link.peer(handover.name);
    if (
      !peer ||
      handover.isTold ||
      this.roll.followers.get(handover.name)?.match !== context.history.log.last.index
    )
      return;
    handover.isTold = true;
    context.send(peer, { type: 'takeOver', from: context.from });
  }

  #endHandover(): void {
    this.#handover = undefined;
    // That is the sign to offer what could not be proposed meanwhile.
    this.context.machines.reached(this.context.applier.applied);
  }

  #sendHeartbeats(names: Iterable<string> = this.feeds.keys()): void {
    for (const name of names) {
      const feed = this.feeds.get(name);
      const peer = feed && this.context.link.peer(name);
      if (peer) this.sendHeartbeat(peer, feed, this.#reads.latest);
    }
  }

  #confirmReads(): void {
    this.#reads.confirm(
      this.roll.quorumValue(this.context.electorate, this.#reads.latest, ({ round }) => round),
    );
  }
}
