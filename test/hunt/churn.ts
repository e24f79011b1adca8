import assert from 'node:assert/strict';
import { Counter } from '../../lib/index.js';
import { Faults } from './faults.js';
import { someOf } from './plan.js';

/** On one host, whoever survives any crashes goes on within this. */
const HEALING_MS = 2000;
const EXIT_MS = 500;
const SETTLE_MS = 20_000;

/** Any number of elastic members end at any time, in any way. No operator helps. */
export class Churn extends Faults {
  chooseKinds() {
    const ends = ['crash', 'exit', 'close', 'closeHastily', 'crashMany', 'closeMany', 'leaveSurvivors'];
    const others = [
      'stall',
      'freeze',
      'isolate',
      'split',
      'cutBothWays',
      'degradeNetwork',
      'faultAtStep',
      'transfer',
    ];
    return [...someOf(this.random, ends, 0.5), ...someOf(this.random, others, 0.3)];
  }

  crash(name, pauseMs = this.downtime()) {
    const silently = this.run.plan.placement === 'hosts' && this.random.chance(0.3);
    this.fleet.restart(name, () => this.sim.crash(name, { silently }), pauseMs);
  }

  /** As a script does that calls process.exit() as soon as its write has ended. */
  exit(name) {
    const member = this.fleet.running.get(name);
    const exit = () => this.fleet.running.get(name) === member && this.run.hasFaults && this.crash(name);
    if (member)
      this.run.track(new Counter(member.channel, 'exits').add(1, { timeout: EXIT_MS }).then(exit, exit));
  }

  close(name, options) {
    if (this.fleet.running.has(name))
      this.fleet.restart(
        name,
        ({ channel }) => this.fleet.close({ channel, close: () => channel.close(options) }),
        this.downtime(),
      );
  }

  closeHastily(name) {
    this.close(name, { timeout: this.random.pick([1, 30, 500]) });
  }

  crashMany() {
    for (const name of someOf(this.random, this.names, 0.6)) this.crash(name);
  }

  closeMany() {
    for (const name of someOf(this.random, this.names, 0.6)) this.close(name);
  }

  /** For long enough to be left out of the view. */
  freeze(name) {
    this.sim.stall(name, this.random.pick([3000, 7000]));
  }

  /** Once the other faults have ended, some crash and stay down until one of the rest has taken a write. */
  async leaveSurvivors() {
    const { sim, fleet, random, run, names } = this;
    if (run.plan.placement !== 'loopback') return this.crashMany();
    // Exits and faults at a step that are under way strike within this.
    this.healNetwork();
    await sim.sleep(EXIT_MS + 100);
    this.healNetwork();
    const inOneView = () => fleet.channels.every(({ view }) => view?.members.length === names.length);
    await sim.until(() => fleet.allServe && inOneView(), { timeout: SETTLE_MS });
    const survivor = fleet.running.get(random.pick(names.slice(0, run.plan.voterCount))).channel;
    const others = names.filter((name) => name !== survivor.name);
    let serve;
    const hasServed = new Promise((resolve) => (serve = resolve));
    const victims = others.length > 0 ? someOf(random, others, 0.7) : [];
    for (const name of victims) fleet.restart(name, () => (sim.crash(name), hasServed), 0);
    if (2 * victims.length > names.length) run.paths.add('survivors of a majority');
    await new Counter(survivor, 'survivals')
      .add(1, { timeout: HEALING_MS })
      .catch((error) => assert.fail(`${survivor.name} did not outlive ${victims}: ${error.message}`));
    serve();
  }
}
