import assert from 'node:assert/strict';
import { SNAPSHOT_STALL_MS } from '../../lib/consensus/index.js';
import { RaftChecker, simulate, ZabChecker } from '../../lib/simulation/index.js';
import { Churn } from './churn.js';
import { Disasters } from './disasters.js';
import { Faults } from './faults.js';
import { Fleet } from './fleet.js';
import { LastingFault } from './lasting.js';
import { Operator } from './operator.js';
import { notePathsInLogs, watchPaths } from './paths.js';
import { describePlan, planOf } from './plan.js';
import { watchQueues } from './queues.js';
import { watchVotes } from './votes.js';
import { useWindows } from './windows.js';
import { Workers } from './workers.js';
import { blocks } from './workloads/blocks.js';
import { calls } from './workloads/calls.js';
import { clients } from './workloads/clients.js';
import { election } from './workloads/election.js';
import { healing } from './workloads/healing.js';
import { journal } from './workloads/journal.js';
import { locks } from './workloads/locks.js';
import { messages } from './workloads/messages.js';
import { mirror } from './workloads/mirror.js';
import { objects } from './workloads/objects.js';
import { schedule } from './workloads/schedule.js';
import { semaphore } from './workloads/semaphore.js';
import { survival } from './workloads/survival.js';
import { watch } from './workloads/watch.js';
import { zookeeper } from './workloads/zookeeper.js';

/** Each sets its callers going, and returns the check to make once the faults have ended. */
const WORKLOADS = {
  blocks,
  calls,
  clients,
  election,
  healing,
  journal,
  locks,
  messages,
  mirror,
  objects,
  schedule,
  semaphore,
  survival,
  watch,
  zookeeper,
};

/** From the end of the faults until every member serves, every call has ended, and the workloads' last calls have succeeded. */
const RECOVERY_MS = 20_000;
const WAKING_MS = 300;
const MOST_OPERATOR_STEPS = 5;
/** Timers and sockets at one member. Each waiting call may hold a timer. */
const MOST_HANDLES = 400;

/** One seed's cluster, with its callers and its faults. */
class Run {
  hasFaults = true;
  paths = new Set();
  notes = [];
  machines = {};
  endScan = () => {};
  /** After each of these, tokens may start lower. */
  foundingsWithoutMemory = 0;
  #open = 0;
  #deadline = Infinity;
  #operatorSteps = 0;

  constructor(readonly sim) {
    this.plan = planOf(sim.random);
    this.fleet = new Fleet(this);
    this.operator = new Operator(this);
    this.lasting = new LastingFault(this);
    this.failed = new Promise((_, reject) => (this.fail = reject));
  }

  /** What is left of the time for recovery. */
  get timeLeft() {
    return Math.max(0, this.#deadline - this.sim.now);
  }

  /** The time for recovery starts again after a step of the operator's, a few times at most. */
  restartRecovery() {
    if (++this.#operatorSteps <= MOST_OPERATOR_STEPS)
      this.#deadline = this.sim.now + RECOVERY_MS + this.lasting.extraRecoveryMs;
  }

  /** Waits for `condition`, within the time for recovery. */
  async until(condition, describeFailure) {
    await this.sim.until(() => condition() || this.timeLeft === 0, { timeout: Infinity });
    assert.ok(condition(), `No recovery: ${describeFailure()}`);
  }

  /** The work must end, and must not throw. */
  track(work) {
    this.#open++;
    work.then(() => this.#open--, this.fail);
  }

  /** Throws unless the call ended in one of the ways that the manual gives. */
  allow(error, codes) {
    if (!codes.includes(error.code)) throw error;
    if (error.code === 'OUTCOME_UNKNOWN') this.paths.add('outcome unknown');
  }

  /** Calls `step` for as long as the faults last and the channel lives. */
  keepCalling(channel, step) {
    const loop = async () => {
      while (this.hasFaults && (!channel || this.fleet.isLive(channel))) {
        await step();
        await this.sim.sleep(
          this.sim.random.fraction() * this.sim.random.pick([5, this.plan.paceMs, this.plan.paceMs]),
        );
      }
    };
    this.track(loop());
  }

  note(message) {
    this.notes.push({ time: this.sim.now, message: `=== ${message}`, fields: {} });
  }

  noteMessagesOf(layer) {
    this.sim.intercept((packet) => {
      const { type, from, ...fields } = packet.header(layer) ?? {};
      const message = `${type} to ${packet.to} ${from ? `in term ${from.term} ` : ''}${JSON.stringify(fields)}`;
      if (type) this.notes.push({ time: this.sim.now, message, fields: { member: packet.from, layer } });
    });
  }

  async execute() {
    const { sim, plan, fleet } = this;
    // A member that has lost what it had promised breaks the rules of the protocols themselves.
    const breaksPromises = plan.disasters?.some((kind) => ['rollBack', 'damageAnyTail'].includes(kind));
    const checkers = breaksPromises ? [] : [new RaftChecker(sim), new ZabChecker(sim)];
    if (breaksPromises) sim.expectFaulty('ledger');
    watchPaths(this);
    watchVotes(this);
    const faults = plan.disasters
      ? (this.disasters = new Disasters(this))
      : new (plan.sharesDirectory ? Workers : plan.placement ? Churn : Faults)(this);
    const checks = plan.workloads.map((name) => WORKLOADS[name](this));
    for (const name of plan.names) fleet.start(name);
    await sim.sleep(sim.random.pick([0, 150, 150, 150]));
    if (plan.isZooKeeper && sim.random.chance(0.75)) await sim.until(() => fleet.allServe);

    await this.lasting.beforeFaults();
    await faults.inject();
    await this.lasting.afterFaults();
    for (const name of plan.names) assert.ok(sim.handles(name) < MOST_HANDLES, `${name} holds too much`);
    for (const checker of checkers) checker.verify();
    // A leader waits before it offers a snapshot again to a member that could not store it.
    const backOffMs = sim.logs.some(({ message }) => message.startsWith('Could not store'))
      ? SNAPSHOT_STALL_MS
      : 0;
    this.#deadline = sim.now + backOffMs + RECOVERY_MS + this.lasting.extraRecoveryMs;
    this.operator.watch().catch(this.fail);
    const waits = () =>
      fleet.channels.map((channel) => `${channel.name}: ${channel.status().whyNotReady ?? 'ready'}`);
    const recovery = () =>
      this.until(
        () => this.#open === 0 && fleet.allServe,
        () => `${this.#open} calls or restarts have not ended.\n${waits().join('\n')}`,
      );
    await recovery();
    const stableMs = await this.lasting.checkStable();
    this.#deadline += stableMs;
    // One whose process or disk has just woken still looks ready, until it learns that its session has ended.
    await sim.sleep(WAKING_MS);
    await recovery();
    for (const check of checks) await check();
    assert.ok(this.timeLeft > 0, 'No recovery: the last calls took too long.');
    for (const checker of checkers) checker.verify();

    const running = [...fleet.running.values()];
    fleet.running.clear();
    await Promise.all(running.map((member) => fleet.close(member)));
    const errors = sim.logs.filter(
      ({ level, fields, message }) =>
        level === 'error' &&
        !fleet.mayFail.has(fields.member) &&
        !this.disasters?.explains(fields.err?.code) &&
        !(this.disasters?.mayHaveRivals && /^Two clusters/.test(message)),
    );
    assert.deepEqual(errors, []);
  }
}

/** Never rejects. The trace is what the members logged and the faults, in order. */
export async function runSeed(seed, { tracedLayer, isWindows = false } = {}) {
  let run, failure;
  // A throw in a listener, or a promise that the product drops, is a failure like any other.
  const stray = (error) => {
    failure ??= error.stack ?? String(error);
    run.fail(error);
  };
  process.on('uncaughtException', stray);
  const stopWatching = watchQueues(
    () => run.plan.windowBytes,
    (error) => run.fail(error),
  );
  try {
    await simulate({ seed, timeLimitMs: 300_000 }, (sim) => {
      run = new Run(sim);
      if (isWindows) useWindows(run);
      if (tracedLayer) run.noteMessagesOf(tracedLayer);
      return Promise.race([run.failed, run.execute()]);
    });
  } catch (error) {
    failure ??= error.stack ?? String(error);
  }
  stopWatching();
  // Node reports a dropped rejection only once it is idle.
  await new Promise(setImmediate);
  process.off('uncaughtException', stray);
  notePathsInLogs(run);
  const { world } = run.plan;
  return {
    outcome: {
      seed,
      world,
      failure,
      paths: [...run.paths],
      about: describePlan(run.plan),
    },
    trace: () => [...run.sim.logs, ...run.notes].sort((a, b) => a.time - b.time),
    plan: run.plan,
    fingerprint: run.sim.fingerprint,
  };
}

export const describeSeed = (seed) => simulate({ seed }, async ({ random }) => describePlan(planOf(random)));
