/// <reference types="node" preserve="true" />
import { QuorateError } from '../core/errors.js';
import { nextTick, setImmediate } from '../util/real-time.js';
import { SeededRandom } from './random.js';
import { Scheduler } from './scheduler.js';
import { machineChecker, Simulation } from './simulation.js';

/** The options of `simulate`. */
export interface SimulateOptions {
  /** Seeds all randomness. The same seed and scenario give the same run. */
  readonly seed: number | string;
  /** The run fails once this much virtual time has passed. The default is ten minutes. */
  readonly timeLimitMs?: number;
}

/** The virtual time after which a run fails, unless `timeLimitMs` gives another. */
export const DEFAULT_TIME_LIMIT_MS = 600_000;

/** The simulation yields to the real event loop this often, so that a test runner's own timeout can fire. */
const EVENTS_PER_REAL_TURN = 20_000;

/**
 * Runs a scenario with real channels on a virtual clock, network and disk, and resolves to its result. Virtual time
 * passes whenever the scenario waits. So it must wait only for its channels and for `sim`, and never for real timers or
 * IO.
 */
export async function simulate<T>(
  { seed, timeLimitMs = DEFAULT_TIME_LIMIT_MS }: SimulateOptions,
  scenario: (sim: Simulation) => Promise<T>,
): Promise<T> {
  const scheduler = new Scheduler();
  const sim = new Simulation(scheduler, new SeededRandom(seed));
  const checker = sim[machineChecker];
  const outcome = Promise.resolve(sim).then(scenario);
  const state = { ended: false };
  const end = (): void => void (state.ended = true);
  outcome.then(end, end);

  // From here on, we always run as a promise job.
  await Promise.resolve();
  for (let events = 1; ; events++) {
    // A tick that is queued from a promise job runs once all other promise jobs have.
    await new Promise((resolve) =>
      events % EVENTS_PER_REAL_TURN ? nextTick(resolve) : setImmediate(resolve),
    );
    // A stream takes several ticks to pass a chunk on, and may be all that is still running.
    if (scheduler.isIdle) await new Promise((resolve) => setImmediate(resolve));
    if (state.ended) checker.finish();
    if (checker.failure) {
      const { code, message, cause } = checker.failure;
      throw new QuorateError(code, `With seed ${seed}: ${message}`, { cause });
    }
    if (state.ended) return outcome;
    if (scheduler.now > timeLimitMs || !scheduler.runNext()) {
      throw new QuorateError(
        'TIMEOUT',
        `With seed ${seed}, the scenario was still waiting after ${Math.round(scheduler.now)} virtual ms. ` +
          'Does it wait for something that cannot happen, or for real timers or IO?',
      );
    }
  }
}

export type { SimulatedDatabase, SimulatedRow } from './database.js';
export type { DiskChange, SimulatedDisk } from './disk.js';
export { GroupChecker } from './group-checker.js';
export type { SimulatedKubernetes, SimulatedPod } from './kubernetes.js';
export { findViolation, type Model, type Operation, type Violation } from './linearizability.js';
export type { LogLine } from './logger.js';
export type { Interceptor, Packet, PacketHeader } from './packet.js';
export { RaftChecker } from './raft-checker.js';
export type { SeededRandom } from './random.js';
export type { ClusterOptions, CrashOptions, MemberOptions, Simulation, Who } from './simulation.js';
export type { NetworkFaults } from './wires.js';
export { ZabChecker } from './zab-checker.js';
