import { Counter } from '../../lib/index.js';
import { Churn } from './churn.js';
import { someOf } from './plan.js';

const WRITE_MS = 500;

/** Workers that share a data directory end at any time and in any number, and the power fails. Nothing may be lost. */
export class Workers extends Churn {
  chooseKinds() {
    const ends = [
      ...['crash', 'exit', 'close', 'closeHastily', 'crashMany', 'closeMany', 'crashAll', 'rollingRestart'],
      ...['cutPower', 'cutPowerAfterWrite', 'strikeInMidWrite', 'strikeInMidWrite', 'resize'],
    ];
    const others = [
      ...['stall', 'freeze', 'isolate', 'split', 'degradeNetwork', 'faultAtStep', 'transfer', 'stepClock'],
      ...['slowDisk', 'hangDisk', 'breakDisk'],
    ];
    return [...someOf(this.random, ends, 0.4), ...someOf(this.random, others, 0.25)];
  }

  async inject() {
    const { sim, fleet, run } = this;
    sim.sharedDisk.shortWrites = this.random.chance(0.1);
    const clusterIds = new Set();
    fleet.observers.push((channel) => {
      for (const event of ['recovered', 'reset'])
        channel.on(event, () => run.fail(new Error(`${channel.name} emitted '${event}'.`)));
    });
    sim.intercept((packet) => {
      const { established, clusterId } = packet.header('RAFT')?.from.lineage ?? {};
      if (established && clusterIds.add(clusterId).size > 1) run.fail(new Error('A second cluster began.'));
    });
    await super.inject();
    this.#healDisk();
  }

  cutPower() {
    const { sim, names, run } = this;
    run.paths.add('power cut under all workers');
    for (const name of names) this.crash(name);
    sim.powerCut();
    this.fleet.abandonCloses();
  }

  cutPowerAfterWrite(name) {
    const { channel } = this.fleet.running.get(name) ?? {};
    const cut = () => this.run.hasFaults && this.cutPower();
    if (channel) this.run.track(new Counter(channel, 'cuts').add(1, { timeout: WRITE_MS }).then(cut, cut));
  }

  /** Strikes at some change of the disk. After a crash, that is often in the midst of a takeover. */
  strikeInMidWrite(name) {
    const { random, run, fleet } = this;
    let changesLeft = random.integer(1, 25);
    const kind = random.pick(['cutPower', 'crashAll', 'crashMany', 'closeMany']);
    this.sim.sharedDisk.beforeChange = () => {
      if (--changesLeft !== 0 || !run.hasFaults) return;
      run.note(`${kind} in mid-write`);
      this[kind]();
    };
    if (random.chance(0.5)) this.crash(fleet.leaders[0] ?? name);
  }

  /** All stop, and only some start at once. */
  resize() {
    const early = someOf(this.random, this.names, 0.3);
    for (const name of this.names) this.crash(name, early.includes(name) ? 0 : 2000);
  }

  slowDisk() {
    this.sim.sharedDisk.latencyMs = this.random.pick([0.2, 3, 20]);
  }

  hangDisk() {
    const release = this.sim.sharedDisk.holdSyncs(this.random.pick([/log-/, /./]));
    this.run.track(this.sim.sleep(this.random.pick([100, 1000, 4000])).then(release));
  }

  breakDisk() {
    const { sim, random } = this;
    const disk = sim.sharedDisk;
    for (const name of this.names) this.fleet.mayFail.add(name);
    if (random.chance(0.3)) disk.failSyncs = true;
    else disk.capacityBytes = disk.files().reduce((sum, { size }) => sum + size, random.integer(0, 3000));
    this.run.track(sim.sleep(random.pick([5, 100, 1000])).then(() => this.#healDisk()));
  }

  #healDisk() {
    Object.assign(this.sim.sharedDisk, { latencyMs: 0.2, capacityBytes: Infinity, failSyncs: false });
  }
}
