import { majorityOf } from '../../../lib/consensus/index.js';
import type { Consensus } from '../../../lib/core/services/consensus.js';
import type { Clock, Timer } from '../../../lib/util/clock.js';
import {
  agreedAmong,
  differenceOf,
  identicalAmong,
  LARGE_STATE_BYTES,
  SMALL_STATE_BYTES,
  type Checkpoint,
} from '../state/checkpoint.js';
import { proposalOf, type EntryHeader } from '../state/entries.js';
import type { State } from '../state/state.js';

/** Under load, a checkpoint shares the write of a command, at most this often. */
const INTERVAL_MS = 10;
/** If no command comes for this long, a checkpoint gets a write of its own. */
const IDLE_MS = 20;
/**
 * If the last checkpoint was written this long ago, the next is written at once, since `HeldResults` may be waiting for
 * it.
 */
const PAUSE_MS = 200;
/** Large states are digested once the machines have had no command for this many ticks. */
const QUIET_TICKS = 4;
/** How long the leader waits for an absent voter that might confirm the checkpoint of voters that doubt their replay. */
const ABSENT_VOTER_TICKS = 20;

/** Hooks cause a full checkpoint at most this often, because timers may fire all the time and a full checkpoint is slow. */
const HOOK_TICKS = 20;

interface Report {
  readonly checkpoint: Checkpoint;
  readonly isInDoubt: boolean;
}

/** The checkpoint of a voter that doubts its replay counts only if it matches that of a voter with no doubt. */
const credibleAmong = (reports: readonly Report[]): Checkpoint[] =>
  reports
    .filter(
      ({ checkpoint, isInDoubt }) =>
        !isInDoubt ||
        reports.some((other) => !other.isInDoubt && !differenceOf(checkpoint, other.checkpoint)),
    )
    .map(({ checkpoint }) => checkpoint);

/** For one term of this leader, collects the voters' checkpoints, and writes what a majority agrees on into the log. */
export class CheckpointWriter {
  /** Each member's latest report. */
  readonly #reported = new Map<string, Report>();
  /** The index of the last agreed checkpoint, so that each checkpoint is written once. */
  #agreedIndex = -1;
  #unwritten: EntryHeader | undefined;
  #writtenAt = -Infinity;
  /** A proposal has yet to be applied. */
  #isLogBusy = false;
  /**
   * Nothing has been proposed since a checkpoint got a write of its own, so the next checkpoint need not wait
   * `IDLE_MS`.
   */
  #isIdle = false;
  #timer: Timer | undefined;
  #doubtTicks = 0;
  #ticksSinceHooksCovered = Infinity;
  #quiet = { changedAt: 0, ticks: 0 };

  constructor(
    private readonly clock: Clock,
    private readonly consensus: Pick<Consensus, 'propose' | 'status'>,
    private readonly state: () => State,
  ) {}

  report(member: string, report: Report): void {
    this.#reported.set(member, report);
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
    // Commands from a log of format 1 do not trigger a checkpoint, so the leader asks for the first.
    if (this.#agreedIndex < 0 && checkpoints.changedAt === 0 && machines.hasUserMachines) {
      this.#agreedIndex = 0;
      this.#unwritten = { type: 'fullCheckpoint' };
    }
    this.#writeWhenIdle();
  }

  /** A tick counts the reports as overdue, so that a voter that is down cannot hold up what the others agree on. */
  tick(): void {
    const { voters } = this.consensus.status();
    for (const name of this.#reported.keys()) if (!voters.includes(name)) this.#reported.delete(name);
    this.#count(true);
    this.#coverLargeStates();
    this.#coverHooks();
  }

  end(): void {
    this.#timer?.cancel();
  }

  #count(isOverdue: boolean): void {
    const index = this.state().checkpoints.pending?.index;
    if (index === undefined || index === this.#agreedIndex) return;
    const { voters, vacantSeats } = this.consensus.status();
    const quorum = majorityOf(voters.length + vacantSeats.length);
    const reports = voters
      .flatMap((name) => this.#reported.get(name) ?? [])
      .filter(({ checkpoint }) => checkpoint.index === index);
    if (reports.length < quorum) return;
    const isComplete = reports.length === voters.length;
    const taken = credibleAmong(reports);
    const checkpoint = isOverdue || isComplete ? agreedAmong(taken, quorum) : identicalAmong(taken, quorum);
    if (checkpoint) {
      this.#agreedIndex = index;
      this.#doubtTicks = 0;
      this.#unwritten = { type: 'checkpoint', checkpoint };
      if (this.clock.now() - this.#writtenAt >= PAUSE_MS) this.#isIdle = this.#write();
      this.#writeWhenIdle();
    } else if (isOverdue && taken.length < reports.length) {
      if (isComplete || ++this.#doubtTicks >= ABSENT_VOTER_TICKS)
        this.#propose({ type: 'unconfirmed', index });
    }
  }

  #coverLargeStates(): void {
    const { checkpoints, machines } = this.state();
    const { changedAt, fullAt } = checkpoints;
    if (changedAt !== this.#quiet.changedAt) this.#quiet = { changedAt, ticks: 0 };
    if (++this.#quiet.ticks !== QUIET_TICKS || changedAt <= fullAt) return;
    if (machines.userMachines().some(({ bytes }) => bytes > SMALL_STATE_BYTES && bytes <= LARGE_STATE_BYTES))
      this.#propose({ type: 'fullCheckpoint' });
  }

  /**
   * Proposes a full checkpoint after hooks have run. Unlike a command, a hook cannot trigger a checkpoint itself,
   * because whether it runs depends on the member's code and not on the log alone.
   */
  #coverHooks(): void {
    const { checkpoints, machines } = this.state();
    if (++this.#ticksSinceHooksCovered < HOOK_TICKS) return;
    const isDue = machines.userMachines().some(({ hookCalledAt }) => hookCalledAt > checkpoints.changedAt);
    if (isDue && this.#propose({ type: 'fullCheckpoint' })) this.#ticksSinceHooksCovered = 0;
  }

  #propose(header: EntryHeader): boolean {
    return this.consensus.propose(proposalOf(header).data, 1);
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
    if (!this.#unwritten || !this.#propose(this.#unwritten)) return false;
    this.#unwritten = undefined;
    this.#writtenAt = this.clock.now();
    this.#timer?.cancel();
    this.#timer = undefined;
    return true;
  }
}
