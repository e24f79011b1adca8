import { RecordKind, votersCodec } from '../../lib/consensus/history.js';
import { ReadRounds } from '../../lib/consensus/read-rounds.js';
import { Roll } from '../../lib/consensus/roll.js';
import { VoterChanges, type Leadership } from '../../lib/consensus/voter-changes.js';
import { namesOf, type Voters } from '../../lib/consensus/voters.js';
import { NO_BYTES } from '../../lib/core/message.js';
import type { RaftContext } from './context.js';
import type { Header } from './messages.js';
import { Replicator } from './replicator.js';

const MAX_UNAPPLIED_BYTES = 64 * 2 ** 20;
const HUNG_DISK_TIMEOUTS = 5;

/** One term of leadership. Every member that it can reach follows it, as a voter or as a learner. */
export class Leader implements Leadership {
  readonly roll: Roll;
  readonly changes: VoterChanges;
  readonly #replicators = new Map<string, Replicator>();
  readonly #reads = new ReadRounds();
  /** The first entry of this term. Until it commits, we do not know all that earlier leaders committed. */
  readonly #firstIndex: number;
  readonly #flushSoon: () => void;
  /** A commit wakes callers, whose next commands can then carry the news of it. */
  readonly #flushNextTurn: () => void;
  #resigned = false;
  #isReviewDue = true;
  #disk = { durableIndex: 0, stuckTicks: 0 };
  /** While this is set, the log takes nothing, so that the successor can have all of it. */
  #handover: { readonly name: string; ticks: number; isTold: boolean } | undefined;

  /** With `fork`, the term begins a new cluster. */
  constructor(
    private readonly raft: RaftContext,
    fork: Voters | undefined,
  ) {
    this.roll = new Roll(raft.stack.name);
    this.changes = new VoterChanges(this, this.roll, raft.helm);
    this.#flushSoon = raft.scope.oncePerTurn(() => this.#flush());
    this.#flushNextTurn = raft.scope.oncePerTurn(this.#flushSoon);
    this.#firstIndex = raft.history.log.last.index + 1;
    for (const name of fork ? namesOf(fork) : raft.names) this.#enrol(name);
    for (const { name } of raft.link.peers()) this.#enrol(name);
    if (fork) this.changeVoters(fork);
    else this.#append(RecordKind.noOp, NO_BYTES, 1);
    raft.scope.env.clock.atTurnEnd(() => this.#resigned || this.#sendHeartbeats());
  }

  get voters(): Voters {
    return this.raft.history.voters as Voters;
  }

  get isSettled(): boolean {
    return this.#isCommitted && this.voters.established && !this.#handover;
  }

  get isLeaving(): boolean {
    return this.raft.isLeaving;
  }

  get #isCommitted(): boolean {
    return this.raft.applier.committed >= Math.max(this.#firstIndex, this.raft.history.votersIndex);
  }

  resign(): void {
    this.#resigned = true;
    for (const { progress } of this.#replicators.values()) progress.snapshot?.end();
  }

  propose(data: Buffer, count: number): boolean {
    const { history, applier } = this.raft;
    const unappliedBytes = history.log.bytesAfter(Math.max(applier.applied, history.log.base.index));
    if (!this.voters.established || this.#handover || unappliedBytes >= MAX_UNAPPLIED_BYTES) return false;
    this.#append(RecordKind.commands, data, count);
    return true;
  }

  confirmRead(confirmed: (index: number) => void): void {
    this.#reads.add(confirmed);
    this.#flushSoon();
  }

  changeVoters(voters: Voters): void {
    this.raft.stack.log.info({ voters }, 'Changing the voters');
    this.#isReviewDue = true;
    this.#append(RecordKind.voters, votersCodec.encode(voters), 1);
  }

  /** The dissertation, section 3.10. */
  handOver(name: string): void {
    this.#handover = { name, ticks: 0, isTold: false };
    this.#flushSoon();
  }

  receive(name: string, header: Header<'appended' | 'alive' | 'rejected' | 'stored'>): void {
    const replicator = this.#replicators.get(name);
    if (!replicator) return;
    const { progress } = replicator;
    if (progress.heardFrom(header.from.disk, header.from.leaving)) this.#isReviewDue = true;
    if (header.type === 'rejected') return replicator.onRejected(header);
    if (header.type === 'stored') return replicator.onStored(header);

    const wasCaughtUp = progress.isCaughtUp;
    progress.report(Math.min(header.match, this.raft.history.log.last.index));
    if (progress.isCaughtUp !== wasCaughtUp) this.#isReviewDue = true;
    if (header.type === 'alive' && header.round > progress.round) {
      progress.round = header.round;
      this.#confirmReads();
    }
    this.advanceCommit();
  }

  linkReset(name: string): void {
    const replicator = this.#replicators.get(name);
    if (replicator) replicator.restart();
    else this.#enrol(name);
    if (this.#handover?.name === name) this.#endHandover();
    this.#sendHeartbeats([name]);
  }

  /** False if we must step down: a majority has been silent for too long (check-quorum), or our disk has. */
  tick(): boolean {
    const { link, names, timeoutTicks } = this.raft;
    const wanted = new Set([...names, ...link.peers().map(({ name }) => name)]);
    for (const [name, replicator] of this.#replicators) {
      if (wanted.has(name)) replicator.tick();
      else this.#dismiss(replicator);
    }
    if (this.#handover && ++this.#handover.ticks > timeoutTicks) this.#endHandover();
    else if (this.#handover) this.#handover.isTold = false;
    this.#sendHeartbeats();
    this.review();
    return this.roll.hearsMajority(this.voters, 2 * timeoutTicks) && !this.#hasHungDisk();
  }

  /** Our own disk is one voice among the others: a majority can commit before it has synced. */
  advanceCommit(): void {
    const { history, applier } = this.raft;
    const index = this.roll.quorumValue(this.voters, history.log.durableIndex, ({ match }) => match);
    // An older term's entry may still be replaced although a majority holds it (the paper, section 5.4.2).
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

  #enrol(name: string): void {
    if (name === this.raft.stack.name || this.#replicators.has(name)) return;
    const replicator = new Replicator(this.raft, name);
    this.#replicators.set(name, replicator);
    this.roll.followers.set(name, replicator.progress);
  }

  #dismiss({ progress }: Replicator): void {
    progress.snapshot?.end();
    this.#replicators.delete(progress.name);
    this.roll.followers.delete(progress.name);
  }

  /** Others commit without it for now, but our next snapshot would hang, and with it every proposal. */
  #hasHungDisk(): boolean {
    const { history, applier, stack, timeoutTicks } = this.raft;
    const { durableIndex } = history.log;
    const isStuck = durableIndex === this.#disk.durableIndex && durableIndex < applier.committed;
    this.#disk = { durableIndex, stuckTicks: isStuck ? this.#disk.stuckTicks + 1 : 0 };
    if (this.#disk.stuckTicks <= HUNG_DISK_TIMEOUTS * timeoutTicks) return false;
    stack.log.warn({}, 'The disk has not finished a write for seconds. This member gives up the lead.');
    return true;
  }

  #append(kind: number, data: Buffer, count: number): void {
    const { history, state, stack } = this.raft;
    const time = Math.max(history.latestTime, Math.floor(stack.env.clock.wallTime()));
    history.append({ index: history.log.last.index + 1, count, term: state.currentTerm(), time, kind, data });
    this.#flushSoon();
  }

  #flush(): void {
    if (this.#resigned) return;
    const { applier } = this.raft;
    if (this.#isReviewDue && this.#isCommitted) this.#reviewVoters();
    for (const replicator of this.#replicators.values()) replicator.pump();
    if (this.#handover) this.#tellSuccessor(this.#handover);
    if (applier.committed < this.#firstIndex || !this.#reads.begin(applier.committed)) return;
    this.#sendHeartbeats(this.raft.names);
    this.#confirmReads();
  }

  #reviewVoters(): void {
    this.#isReviewDue = false;
    if (this.voters.established) return this.changes.review();
    this.changeVoters({ ...this.voters, established: true });
    this.raft.machines.leaderChanged();
  }

  #tellSuccessor(handover: { readonly name: string; isTold: boolean }): void {
    const { raft } = this;
    const peer = raft.link.peer(handover.name);
    if (
      !peer ||
      handover.isTold ||
      this.roll.followers.get(handover.name)?.match !== raft.history.log.last.index
    )
      return;
    handover.isTold = true;
    raft.send(peer, { type: 'takeOver', from: raft.from });
  }

  #endHandover(): void {
    this.#handover = undefined;
    // That is the sign to offer what could not be proposed meanwhile.
    this.raft.machines.reached(this.raft.applier.applied);
  }

  #sendHeartbeats(names: Iterable<string> = this.#replicators.keys()): void {
    const { raft } = this;
    const heartbeat = {
      type: 'heartbeat',
      from: raft.from,
      commit: raft.applier.committed,
      round: this.#reads.latest,
    } as const;
    for (const name of names) {
      const peer = this.#replicators.has(name) ? raft.link.peer(name) : undefined;
      if (peer) raft.send(peer, heartbeat);
    }
  }

  #confirmReads(): void {
    this.#reads.confirm(this.roll.quorumValue(this.voters, this.#reads.latest, ({ round }) => round));
  }
}
