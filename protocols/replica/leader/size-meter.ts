import type { Consensus } from '../../../lib/core/services/consensus.js';
import type { Clock } from '../../../lib/util/clock.js';
import type { Memory } from '../../../lib/core/env.js';
import { proposalOf } from '../state/entries.js';
import type { HostedMachine, NamedMeasurement } from '../state/machines.js';
import { CHUNK_BYTES, sizeOf } from '../state/state-size.js';
import type { State } from '../state/state.js';

/** As shares of the limit: the least growth that calls for a measurement, and the least change that is logged. */
const LEAST_GROWTH = 1 / 16;
const LEAST_CHANGE = 1 / 1024;
/**
 * The pause before a measurement that the commands' size does not call for. `whenFull` and `forHeap` are multiples of
 * the time that the last measurement took.
 */
const PAUSE = { whenFull: 3, leastMsWhenFull: 500, forHeap: 10, mostMs: 600_000, afterFailureMs: 10_000 };
const HEAP_READING_MS = 1;
/** Until a measurement has shown the rate of growth, it is taken to be high. */
const FIRST_GROWTH_RATE = 8;
/**
 * If the machines take at most this many times the length of their longest chunk, all growth may be going into that
 * chunk.
 */
const ONE_CHUNK_RATIO = 64;

interface Totals {
  readonly bytes: number;
  readonly commandBytes: number;
  readonly longest: number;
}

const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

/**
 * For one term of this leader, writes the sizes of metered machines into the log. Every snapshot measures the machines.
 * The meter asks for an early snapshot when they may have used half of the room that was left.
 */
export class SizeMeter {
  #unwritten: readonly NamedMeasurement[] | undefined;
  #isMeasuring = false;
  #hasEnded = false;
  /** The totals of the last measurement, which the log may not have yet. */
  #last: (Totals & { readonly versions: number; readonly failures: number }) | undefined;
  /** By how much the machines last grew for each byte that their commands counted for. It is at least 1. */
  #growthRate = FIRST_GROWTH_RATE;
  /**
   * The smallest heap use since the last measurement, and the growth above it. This shows growth that the commands'
   * size does not.
   */
  #heap = { least: Infinity, growth: 0, readAt: -Infinity };
  #began = 0;
  #pause = { since: -Infinity, tookMs: 0, withoutGrowth: 0 };
  /** True from a refusal for lack of room until a measurement finds room. */
  #isFull = false;
  #refusals: number;
  /** The index of the last hook that a measurement covers. */
  #hookCalledAt = 0;

  constructor(
    private readonly clock: Clock,
    private readonly memory: Memory | undefined,
    private readonly consensus: Pick<Consensus, 'propose' | 'takeSnapshot'>,
    private readonly executor: { readonly state: State; readonly refusals: number },
  ) {
    this.#refusals = executor.refusals;
  }

  /** Call this when a snapshot begins. Call the returned function once the snapshot has read all metered machines. */
  begin(): (machines: readonly NamedMeasurement[]) => void {
    this.#began = this.clock.now();
    return (machines) => this.#measured(machines);
  }

  #measured(machines: readonly NamedMeasurement[]): void {
    const { state } = this.executor;
    const limit = state.limits.least.bytes;
    const agreed = this.#agreed();
    const before = this.#last ?? agreed;
    const bytes = sum(machines.map((one) => one.bytes));
    // No command is applied while machines are read, so this total matches the sizes. It includes machines whose
    // snapshot failed, so that their earlier commands do not trigger another try.
    const commandBytes = this.#commandBytes();
    this.#hookCalledAt = this.#lastHookIndex();
    const longest = Math.max(...machines.map((one) => one.longest));
    const failures = machines.filter((one) => one.failure).length;
    this.#last = { bytes, commandBytes, longest, versions: this.#versions(), failures };
    if (commandBytes > before.commandBytes)
      this.#growthRate = Math.max(1, (bytes - before.bytes) / (commandBytes - before.commandBytes));
    this.#heap = { least: Infinity, growth: 0, readAt: -Infinity };
    const hasGrown = bytes - before.bytes >= (limit * LEAST_GROWTH) / 4;
    this.#pause.withoutGrowth = hasGrown ? 0 : this.#pause.withoutGrowth + 1;

    const change = Math.abs(bytes - agreed.bytes) + commandBytes - agreed.commandBytes;
    const isFailureNews = machines.some(
      ({ name, failure }) => failure !== state.machines.used.get(name)?.measured.failure,
    );
    if (
      this.#isFull ||
      isFailureNews ||
      sizeOf(state) >= limit ||
      change >= Math.min(2 ** 20, limit * LEAST_CHANGE)
    )
      this.#unwritten = machines;
    const share = Math.max((sizeOf(state) - agreed.bytes + bytes) / limit, longest / CHUNK_BYTES);
    if (share < 1 - LEAST_GROWTH) this.#isFull = false;
    this.#write();
  }

  /** Call it whenever entries have been applied, and at each tick. */
  review(): void {
    const { state, refusals } = this.executor;
    if (!state.machines.hasMetered) return;
    this.#isFull ||= refusals > this.#refusals;
    this.#refusals = refusals;
    this.#write();
    if (this.#isMeasuring || !this.#isDue(state)) return;
    this.#isMeasuring = true;
    const askedAt = this.clock.now();
    const before = this.#last;
    this.consensus.takeSnapshot((hasFailed) => {
      const since = this.clock.now();
      Object.assign(this.#pause, { since, tookMs: since - Math.max(askedAt, this.#began) });
      // If one machine's snapshot has failed, there is no pause, because the other machines must still be measured in
      // time.
      if (!hasFailed || (this.#last !== before && this.#last?.failures)) this.#isMeasuring = false;
      else this.clock.after(PAUSE.afterFailureMs, () => (this.#isMeasuring = false));
    });
  }

  /**
   * A measurement that ends after this term is never proposed. It may be of a log that is discarded before this member
   * leads again.
   */
  end(): void {
    this.#hasEnded = true;
  }

  #isDue(state: State): boolean {
    const limit = state.limits.least.bytes;
    if (limit === Infinity) return false;
    const agreed = this.#agreed();
    const last = this.#last && this.#last.commandBytes >= agreed.commandBytes ? this.#last : agreed;
    const commandBytes = this.#commandBytes() - last.commandBytes;
    // An upgrade changes a machine's size without a command.
    if (this.#last && this.#last.versions !== this.#versions()) return true;
    // A hook counts for no bytes, but it may have changed the size. So may a deploy before this term, which is why a
    // full state is measured once in each term.
    if (commandBytes === 0 && this.#lastHookIndex() <= this.#hookCalledAt) return !this.#last && this.#isFull;
    // A snapshot of format 1 records no size, so a large machine from such a snapshot must be measured.
    const isUnmeasured = ({ measured, bytes }: HostedMachine): boolean =>
      measured.bytes === 0 && bytes > limit * LEAST_GROWTH;
    if (!this.#last && state.machines.metered().some(isUnmeasured)) return true;
    const chunkLimit = last.longest * ONE_CHUNK_RATIO >= last.bytes ? CHUNK_BYTES : Infinity;
    const room = Math.min(limit - (sizeOf(state) - agreed.bytes + last.bytes), chunkLimit - last.longest);
    const step = Math.max(room / 2, Math.min(limit, chunkLimit) * LEAST_GROWTH);
    if (commandBytes * this.#growthRate >= step) return true;

    const { since, tookMs, withoutGrowth } = this.#pause;
    const now = this.clock.now();
    // Commands may have freed memory, but growth is refused until the log has a new measurement.
    const isFull = this.#isFull || commandBytes > room;
    if (isFull && now - since >= Math.max(PAUSE.whenFull * tookMs, PAUSE.leastMsWhenFull)) return true;
    const pauseMs = Math.min(PAUSE.mostMs, PAUSE.forHeap * tookMs * (2 ** Math.min(withoutGrowth, 16) - 1));
    return this.#heapGrowth(now) >= step && now - since >= pauseMs;
  }

  #heapGrowth(now: number): number {
    if (!this.memory || now - this.#heap.readAt < HEAP_READING_MS) return this.#heap.growth;
    const used = this.memory.heapUsed();
    const least = Math.min(used, this.#heap.least);
    this.#heap = { least, growth: used - least, readAt: now };
    return this.#heap.growth;
  }

  #commandBytes(): number {
    return sum(this.executor.state.machines.metered().map((one) => one.commandBytes));
  }

  #lastHookIndex(): number {
    return Math.max(0, ...this.executor.state.machines.metered().map((one) => one.hookCalledAt));
  }

  /** Versions only rise, so this sum changes with every upgrade. */
  #versions(): number {
    return sum(this.executor.state.machines.metered().map((one) => one.version - 1));
  }

  #agreed(): Totals {
    const total = { bytes: 0, commandBytes: 0, longest: 0 };
    for (const { measured } of this.executor.state.machines.used.values()) {
      total.bytes += measured.bytes;
      total.commandBytes += measured.commandBytes;
      total.longest = Math.max(total.longest, measured.longest);
    }
    return total;
  }

  #write(): void {
    const machines = this.#unwritten;
    if (
      machines &&
      !this.#hasEnded &&
      this.consensus.propose(proposalOf({ type: 'measured', machines }).data, 1)
    )
      this.#unwritten = undefined;
  }
}
