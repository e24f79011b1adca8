import { majorityOf } from '../../lib/consensus/voters.js';
import type { Consensus } from '../../lib/core/consensus.js';
import type { Clock, Timer } from '../../lib/core/env.js';
import { agreedAmong, identicalAmong, type Checkpoint } from './checkpoint.js';
import { proposalOf, type Head } from './entries.js';
import type { State } from './state.js';

/** Under load, a checkpoint shares the write of a command, at most this often. */
const INTERVAL_MS = 10;
/** If no command comes for this long, it gets a write of its own. */
const IDLE_MS = 20;

/** During one leadership, collects the voters' checkpoints, and writes what a majority agrees on into the log. */
export class CheckpointWriter {
  /** Each member's latest. */
  readonly #reported = new Map<string, Checkpoint>();
  /** The index of the last one agreed on, so that each is written once. */
  #agreedIndex = -1;
  #unwritten: Head | undefined;
  #writtenAt = -Infinity;
  /** A proposal has yet to be applied. */
  #isLogBusy = false;
  /** Nothing has been proposed since a checkpoint got a write of its own, so the next need not wait again. */
  #isIdle = false;
  #timer: Timer | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly consensus: Consensus,
    private readonly state: () => State,
  ) {}

  report(member: string, checkpoint: Checkpoint): void {
    this.#reported.set(member, checkpoint);
    this.#count(false);
  }

  /** Call it just before other entries are proposed. */
  beforeProposal(): void {
    this.#isLogBusy = true;
    this.#isIdle = false;
    if (this.#unwritten && this.clock.now() - this.#writtenAt >= INTERVAL_MS) this.#write();
  }

  /** Call it whenever entries have been applied. */
  review(): void {
    this.#isLogBusy = false;
    const { checkpoints, machines } = this.state();
    if (this.#agreedIndex < 0 && checkpoints.changedAt === 0 && machines.hasUsers) {
      this.#agreedIndex = 0;
      this.#unwritten = { type: 'firstCheckpoint' };
    }
    this.#writeWhenIdle();
  }

  /** A voter that is down must not hold up what the others agree on. */
  tick(): void {
    this.#count(true);
  }

  end(): void {
    this.#timer?.cancel();
  }

  #count(isOverdue: boolean): void {
    const index = this.state().checkpoints.pending?.index;
    if (index === undefined || index === this.#agreedIndex) return;
    const { voters, vacantSeats } = this.consensus.status();
    const quorum = majorityOf(voters.length + vacantSeats.length);
    const taken = voters
      .flatMap((name) => this.#reported.get(name) ?? [])
      .filter((one) => one.index === index);
    if (taken.length < quorum) return;
    const checkpoint =
      isOverdue || taken.length === voters.length
        ? agreedAmong(taken, quorum)
        : identicalAmong(taken, quorum);
    if (!checkpoint) return;
    this.#agreedIndex = index;
    this.#unwritten = { type: 'checkpoint', checkpoint };
    this.#writeWhenIdle();
  }

  #writeWhenIdle(): void {
    if (!this.#unwritten) return;
    this.#timer ??= this.clock.after(this.#isIdle ? 1 : IDLE_MS, () => {
      this.#timer = undefined;
      this.#isIdle = !this.#isLogBusy && this.#write();
      this.#isLogBusy = false;
      this.#writeWhenIdle();
    });
  }

  #write(): boolean {
    if (!this.#unwritten || !this.consensus.propose(proposalOf(this.#unwritten).data, 1)) return false;
    this.#unwritten = undefined;
    this.#writtenAt = this.clock.now();
    this.#timer?.cancel();
    this.#timer = undefined;
    return true;
  }
}
