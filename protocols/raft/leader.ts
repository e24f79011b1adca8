import { RecordKind, votersCodec } from '../../lib/consensus/history.js';
import type { Progress } from '../../lib/consensus/progress.js';
import { ReadRounds } from '../../lib/consensus/read-rounds.js';
import {
  isQuorum,
  quorumValue,
  VACANT,
  withSeat,
  type Seat,
  type Voters,
} from '../../lib/consensus/voters.js';
import { randomId } from '../../lib/core/env.js';
import { NO_BYTES } from '../../lib/core/message.js';
import type { RaftContext } from './context.js';
import type { Supporters } from './election.js';
import type { Header } from './messages.js';
import { Replicator } from './replicator.js';

const MAX_UNAPPLIED_BYTES = 64 * 2 ** 20;
const HUNG_DISK_TIMEOUTS = 5;

/** One term of leadership. */
export class Leader {
  readonly #replicators = new Map<string, Replicator>();
  readonly #reads = new ReadRounds();
  /** The first entry of this term. Until it commits, we do not know all that earlier leaders committed. */
  readonly #firstIndex: number;
  readonly #flushSoon: () => void;
  /** A commit wakes callers, whose next commands can then carry the news of it. */
  readonly #flushNextTurn: () => void;
  #resigned = false;
  #disk = { durableIndex: 0, stuckTicks: 0 };

  constructor(
    private readonly raft: RaftContext,
    supporters: Supporters,
  ) {
    this.#flushSoon = raft.stack.oncePerTurn(() => this.#flush());
    this.#flushNextTurn = raft.stack.oncePerTurn(this.#flushSoon);
    this.#firstIndex = raft.history.log.last.index + 1;
    for (const name of raft.names)
      if (name !== raft.stack.name) this.#replicators.set(name, new Replicator(raft, name));

    if (raft.history.voters) this.#append(RecordKind.noOp, NO_BYTES, 1);
    else {
      const seats = raft.founders.map((name) => ({ name, disk: supporters.get(name) ?? VACANT }));
      this.#changeVoters({ clusterId: randomId(raft.stack.env.random), established: false, seats });
    }
  }

  get #voters(): Voters {
    return this.raft.history.voters as Voters;
  }

  get #hasCommitted(): boolean {
    return this.raft.applier.committed >= this.#firstIndex;
  }

  resign(): void {
    this.#resigned = true;
    for (const { progress } of this.#replicators.values()) progress.snapshot?.end();
  }

  propose(data: Buffer, count: number): boolean {
    const { history, applier } = this.raft;
    const unappliedBytes = history.log.bytesAfter(Math.max(applier.applied, history.log.base.index));
    if (!this.#voters.established || unappliedBytes >= MAX_UNAPPLIED_BYTES) return false;
    this.#append(RecordKind.commands, data, count);
    return true;
  }

  confirmRead(confirmed: (index: number) => void): void {
    this.#reads.add(confirmed);
    this.#flushSoon();
  }

  receive(name: string, header: Header<'appended' | 'alive' | 'rejected' | 'stored'>): void {
    const replicator = this.#replicators.get(name);
    if (!replicator) return;
    const { progress } = replicator;
    progress.heardFrom(header.from.disk);
    if (header.type === 'rejected') return replicator.onRejected(header);
    if (header.type === 'stored') return replicator.onStored(header);

    progress.report(Math.min(header.match, this.raft.history.log.last.index));
    if (header.type === 'alive' && header.round > progress.round) {
      progress.round = header.round;
      this.#confirmReads();
    }
    this.advanceCommit();
  }

  linkReset(name: string): void {
    this.#replicators.get(name)?.restart();
  }

  /** False if we must step down: a majority has been silent for too long (check-quorum), or our disk has. */
  tick(): boolean {
    for (const replicator of this.#replicators.values()) replicator.tick();
    this.#sendHeartbeats();
    return this.#hearsMajority(this.#voters, 2 * this.raft.timeoutTicks) && !this.#hasHungDisk();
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

  /** Our own disk is one voice among the others: a majority can commit before it has synced. */
  advanceCommit(): void {
    const { history, applier } = this.raft;
    const index = this.#quorumValue(history.log.durableIndex, ({ match }) => match);
    // An older term's entry may still be replaced although a majority holds it (the paper, section 5.4.2).
    if (index >= this.#firstIndex) applier.commit(index);
    this.#flushNextTurn();
  }

  wake(): void {
    this.#flushSoon();
  }

  #append(kind: number, data: Buffer, count: number): void {
    const { history, state, stack } = this.raft;
    const time = Math.max(history.latestTime, Math.floor(stack.env.clock.wallTime()));
    history.append({ index: history.log.last.index + 1, count, term: state.currentTerm(), time, kind, data });
    this.#flushSoon();
  }

  #flush(): void {
    if (this.#resigned) return;
    this.#reviewVoters();
    for (const replicator of this.#replicators.values()) replicator.pump();
    if (!this.#hasCommitted || !this.#reads.begin(this.raft.applier.committed)) return;
    this.#sendHeartbeats();
    this.#confirmReads();
  }

  #sendHeartbeats(): void {
    const { raft } = this;
    const heartbeat = {
      type: 'heartbeat',
      from: raft.from,
      commit: raft.applier.committed,
      round: this.#reads.latest,
    } as const;
    for (const name of this.#replicators.keys()) {
      const peer = raft.link.peer(name);
      if (peer) raft.send(peer, heartbeat);
    }
  }

  #confirmReads(): void {
    this.#reads.confirm(this.#quorumValue(this.#reads.latest, ({ round }) => round));
  }

  /** Undefined if the one who answers to the seat's name has another disk. */
  #progressOf({ name, disk }: Seat): Progress | undefined {
    const progress = this.#replicators.get(name)?.progress;
    return progress?.disk === disk ? progress : undefined;
  }

  #quorumValue(own: number, valueOf: (progress: Progress) => number): number {
    return quorumValue(this.#voters, (seat) => {
      if (seat.name === this.raft.stack.name) return own;
      const progress = this.#progressOf(seat);
      return progress ? valueOf(progress) : 0;
    });
  }

  /** One that has not answered yet is given the time to. */
  #hearsMajority(voters: Voters, withinTicks: number): boolean {
    return isQuorum(voters, ({ name, disk }) => {
      const progress = this.#replicators.get(name)?.progress;
      return (
        !progress ||
        (disk !== VACANT && (progress.disk ?? disk) === disk && progress.silentTicks <= withinTicks)
      );
    });
  }

  /**
   * Gives a late or wiped member its seat. The seat is first vacated and then filled, each change alone and
   * after an entry of our own has committed, so that any two majorities overlap (the dissertation, chapter 4).
   */
  #reviewVoters(): void {
    const { history, applier, machines, timeoutTicks } = this.raft;
    const voters = this.#voters;
    if (!this.#hasCommitted || history.votersIndex > applier.committed) return;
    if (!voters.established) {
      this.#changeVoters({ ...voters, established: true });
      return machines.leaderChanged();
    }
    for (const seat of voters.seats) {
      const progress = this.#replicators.get(seat.name)?.progress;
      if (!progress?.disk || progress.disk === seat.disk || progress.silentTicks > timeoutTicks) continue;
      const changed = withSeat(voters, seat.name, seat.disk === VACANT ? progress.disk : VACANT);
      if (this.#hearsMajority(changed, timeoutTicks)) return this.#changeVoters(changed);
    }
  }

  #changeVoters(voters: Voters): void {
    this.raft.stack.log.info({ voters }, 'Changing the voters');
    this.#append(RecordKind.voters, votersCodec.encode(voters), 1);
  }
}
