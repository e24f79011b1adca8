import { harmTail, TAIL_HARMS } from '../support/disks.js';
import { someOf } from './plan.js';

const HEALTHY_NETWORK = { loss: 0, duplication: 0, reordering: 0, delayMs: [0.1, 0.5] };
const ADMIN_ERRORS = ['CHANGE_REFUSED', 'OUTCOME_UNKNOWN', 'TIMEOUT', 'CLOSED'];

/** The steps of the protocols at which a fault does the most harm. */
const PROTOCOL_STEPS = {
  RAFT: [
    'requestVote',
    'vote',
    'vote',
    'append',
    'appended',
    'rejected',
    'snapshot',
    'snapshotAck',
    'timeoutNow',
    'heartbeatResponse',
  ],
  ZAB: [
    'leaderInfo',
    'ackEpoch',
    'diff',
    'trunc',
    'snap',
    'newLeader',
    'newLeader',
    'ack',
    'upToDate',
    'proposals',
  ],
  GMS: ['prepare', 'report', 'cut', 'progress', 'commit'],
};

/** All that can go wrong. Each method named in `kinds` does one thing to one member. No other is begun while it waits. */
export class Faults {
  #awaitedStep;

  constructor(readonly run) {
    Object.assign(this, { sim: run.sim, random: run.sim.random, fleet: run.fleet, names: run.plan.names });
    this.sim.intercept((packet) => void this.#strikeAtStep(packet));
  }

  get kinds() {
    const { hasConsensus, isDurable, isZooKeeper } = this.run.plan;
    const always = [
      'isolate',
      'cut',
      'cutBothWays',
      'split',
      'flap',
      'degradeNetwork',
      'stall',
      'stepClock',
      'driftClock',
    ];
    // Only while the voters are known is a lost disk sure to be a minority's. The disasters have both at once.
    const membership =
      isZooKeeper || this.random.chance(0.5)
        ? [
            'wipe',
            'wipeMinority',
            'flipBit',
            'corruptSnapshot',
            'wipeUpToDateFollower',
            'damageTail',
            'damageUpToDateFollower',
          ]
        : ['changeVoters', 'changeVoters'];
    return [
      ...always,
      ...['crash', 'close', 'rollingRestart', 'faultAtStep', 'faultAtStep', 'faultAtStep'],
      ...(hasConsensus ? ['transfer', 'disruptLeader', 'disruptLeader', 'isolateLeader'] : []),
      ...(hasConsensus && !isDurable ? ['wipeMinority'] : []),
      ...(isDurable
        ? ['crashInMidWrite', 'crashAll', 'slowDisk', 'slowDisk', 'hangDisk', 'breakDisk', ...membership]
        : []),
    ];
  }

  chooseKinds() {
    return someOf(this.random, this.kinds, this.random.pick([0.15, 0.3, 0.6]));
  }

  async inject() {
    const { sim, random, run, names } = this;
    const kinds = this.chooseKinds();
    const longestPauseMs = random.pick([100, 300, 1000, 3000]);
    for (const name of names) sim.disk(name).shortWrites = random.chance(0.1);
    for (const end = sim.now + run.plan.faultsMs; sim.now < end;) {
      const name = random.chance(0.3) ? (this.fleet.leaders[0] ?? names[0]) : random.pick(names);
      if (random.chance(0.25)) this.#do('heal');
      else await this.#do(random.pick(kinds), name);
      // Short pauses land one fault in the middle of the recovery from another.
      await sim.sleep(
        Math.min(
          Math.max(0, end - sim.now),
          random.fraction() * random.pick([5, longestPauseMs, longestPauseMs]),
        ),
      );
    }
    run.hasFaults = false;
    this.healNetwork();
    for (const name of names)
      Object.assign(sim.disk(name), { latencyMs: 0.2, capacityBytes: Infinity, failSyncs: false });
  }

  healNetwork() {
    this.#awaitedStep = undefined;
    this.#do('heal');
    Object.assign(this.sim.network, HEALTHY_NETWORK);
  }

  heal() {
    this.sim.heal();
  }

  isolate(name) {
    this.sim.partition([name], this.names);
  }

  cut(name) {
    this.sim.cut(name, this.random.pick(this.names));
  }

  cutBothWays(name) {
    this.sim.partition([name], [this.random.pick(this.names)]);
  }

  split(name) {
    const side = this.names.filter((other) => other === name || this.random.chance(0.35));
    this.sim.partition(
      side,
      this.names.filter((other) => !side.includes(other)),
    );
  }

  flap(name) {
    const periodMs = this.random.pick([20, 150, 700]);
    for (let step = 0; step < 6; step++) this.#later(step * periodMs, step % 2 ? 'heal' : 'isolate', name);
  }

  degradeNetwork() {
    const { random } = this;
    Object.assign(this.sim.network, {
      loss: random.pick([0, 0.01, 0.1, 0.3]),
      duplication: random.pick([0, 0.1]),
      reordering: random.pick([0, 0.1]),
      delayMs: random.pick([HEALTHY_NETWORK.delayMs, [1, 10], [0.1, 40]]),
    });
  }

  stall(name) {
    this.sim.stall(name, this.random.pick([50, 700, 1500, 2500]));
  }

  stepClock(name) {
    const byMs = this.random.pick([-3_600_000, 3_600_000]);
    // If a whole majority starts with its clocks ahead, nothing can tell that from a long downtime.
    if (this.fleet.running.get(name)?.channel.status().self) this.sim.stepWallClock(name, byMs);
  }

  driftClock(name) {
    this.sim.setClockRate(name, this.random.pick([0.91, 1.09]));
  }

  crash(name, pauseMs = this.downtime()) {
    const how = { keepUnsynced: this.random.chance(0.3), silently: this.random.chance(0.2) };
    if (this.#mayStop) this.fleet.restart(name, () => this.sim.crash(name, how), pauseMs);
  }

  crashAndRestart(name) {
    this.crash(name, 0);
  }

  close(name) {
    if (this.#mayStop && this.fleet.running.has(name))
      this.fleet.restart(name, (member) => this.fleet.close(member), this.downtime());
  }

  rollingRestart() {
    this.names.forEach((name, place) => this.#later(place * 400, 'close', name));
  }

  crashAll() {
    for (const name of this.names) this.crash(name);
  }

  disruptLeader() {
    for (const name of this.fleet.leaders)
      this.#do(this.random.pick(['isolate', 'crash', 'split', 'stall']), name);
  }

  /** It lasts long enough that the others go on under a new leader, while the old one still takes itself for it. */
  async isolateLeader() {
    this.#do('heal');
    for (const name of this.fleet.leaders) this.#do('isolate', name);
    await this.sim.sleep(1300);
  }

  /** Only the leader and one follower have the latest writes. The follower loses its disk, and the leader is cut off. */
  async wipeUpToDateFollower(_, harm = 'wipe') {
    if (this.fleet.mayLoseMinority) await this.harmUpToDateFollower(harm);
  }

  damageUpToDateFollower(name) {
    return this.wipeUpToDateFollower(name, 'damageTail');
  }

  async harmUpToDateFollower(harm, prepare = (victim) => victim) {
    const [leader] = this.fleet.leaders;
    const [victim, ...laggers] = this.names.filter((name) => name !== leader);
    if (!leader || !victim) return;
    this.#do('heal');
    for (const name of laggers.slice(0, this.names.length >> 1)) this.#do('isolate', name);
    prepare(victim);
    await this.sim.sleep(300);
    for (const [kind, name] of [[harm, victim], ['heal'], ['isolate', leader]]) this.#do(kind, name);
    await this.sim.sleep(1600);
  }

  crashInMidWrite(name) {
    let changesLeft = this.random.integer(1, 20);
    this.sim.disk(name).beforeChange = () =>
      --changesLeft === 0 && this.run.hasFaults && this.#do('crash', name);
  }

  slowDisk(name) {
    const latencyMs = this.random.pick([0.2, 3, 20]);
    for (const other of this.random.chance(0.5) ? [name] : this.names)
      this.sim.disk(other).latencyMs = latencyMs;
  }

  hangDisk(name) {
    const release = this.sim.disk(name).holdSyncs(this.random.pick([/log-/, /log-/, /./]));
    this.run.track(this.sim.sleep(this.random.pick([100, 1000, 4000])).then(release));
  }

  breakDisk(name) {
    const disk = this.sim.disk(name);
    this.fleet.mayFail.add(name);
    if (this.random.chance(0.3)) disk.failSyncs = true;
    else
      disk.capacityBytes = disk.files().reduce((sum, { size }) => sum + size, this.random.integer(0, 3000));
  }

  wipe(name) {
    this.#harmDisk(name, 'wiped disk', (disk) => (this.sim.crash(name), disk.wipe()));
  }

  damageTail(name) {
    if (!this.fleet.mayFail.has(name)) this.#harmDisk(name, 'damaged tail', () => this.harmTailOf(name));
  }

  /** Damage before a later write is told from a torn write, and stops the member. */
  harmTailOf(name) {
    const { sim, random } = this;
    this.fleet.mayFail.add(name);
    this.run.endScan();
    sim.crash(name);
    return harmTail(sim, name, random.pick(Object.values(TAIL_HARMS)), 1 - random.fraction() ** 3);
  }

  wipeMinority() {
    const { fleet, random, sim } = this;
    if (!fleet.mayLoseMinority) return;
    if (fleet.voterCount >= 5) this.run.paths.add('several members lost at once');
    const first = random.integer(0, this.names.length - 1);
    for (const name of [...this.names, ...this.names].slice(first, first + ((fleet.voterCount - 1) >> 1))) {
      fleet.markNotCaughtUp(name);
      fleet.restart(name, () => (sim.crash(name), sim.disk(name).wipe()), this.downtime());
    }
  }

  /** Flips a bit in a snapshot of a running member, which may later read that snapshot for a follower or at a restart. */
  corruptSnapshot(name) {
    const disk = this.sim.disk(name);
    const snapshots = disk.files().filter(({ path, size }) => /snapshot/.test(path) && size > 0);
    if (snapshots.length === 0 || this.fleet.mayFail.has(name) || !this.fleet.mayLoseMinority) return;
    this.run.paths.add('bit flipped under a running member');
    this.fleet.latentDamage.add(name);
    this.#flipBitIn(name, snapshots);
  }

  flipBit(name) {
    if (this.fleet.mayFail.has(name)) return;
    this.#harmDisk(name, 'flipped bit', async (disk, member) => {
      await this.fleet.close(member);
      this.#flipBitIn(
        name,
        disk.files().filter(({ size }) => size > 0),
      );
    });
  }

  transfer(name) {
    this.#administer(name, 'transferLeadership', this.random.pick([undefined, ...this.names]));
  }

  changeVoters(name) {
    for (let count = this.random.integer(1, 2); count > 0; count--)
      this.#administer(name, this.random.pick(['addVoter', 'removeVoter']), this.random.pick(this.names));
  }

  /** Waits for some step of a protocol, and then strikes one or both of the two who take it. */
  faultAtStep() {
    const { random, run } = this;
    const layer =
      run.plan.hasConsensus && random.chance(0.85) ? (run.plan.ready === 'zab' ? 'ZAB' : 'RAFT') : 'GMS';
    this.#awaitedStep = {
      layer,
      type: random.pick(PROTOCOL_STEPS[layer]),
      left: random.pick([1, 1, 2, 3, 5]),
    };
    // Most such steps come only after some other fault.
    if (random.chance(0.6))
      this.#do(layer === 'GMS' ? 'crashAndRestart' : 'disruptLeader', random.pick(this.names));
  }

  #strikeAtStep(packet) {
    const { random } = this;
    const step = this.#awaitedStep;
    if (!step || packet.header(step.layer)?.type !== step.type || --step.left > 0) return;
    this.#awaitedStep = undefined;
    const strikes = [
      'crash',
      'crashAndRestart',
      'crashAndRestart',
      'isolate',
      'split',
      'stall',
      ...(this.run.plan.isDurable ? ['crashAll'] : []),
    ];
    if (random.chance(0.5))
      this.sim.partition(
        [packet.from],
        this.names.filter((name) => name !== packet.to),
      );
    for (const name of someOf(random, [packet.from, packet.to], 0.6))
      this.#later(random.fraction() * random.pick([0, 1, 5, 30]), random.pick(strikes), name);
  }

  /** An elastic group's memory is all that it has. */
  get #mayStop() {
    return this.run.plan.ready !== 'elastic' || this.fleet.mayLoseMinority;
  }

  downtime() {
    return this.random.fraction() * this.random.pick([10, 300, 2500]);
  }

  #harmDisk(name, path, harm) {
    if (!this.fleet.mayLoseMinority) return;
    this.run.paths.add(path);
    this.fleet.markNotCaughtUp(name);
    this.fleet.restart(name, (member) => harm(this.sim.disk(name), member), this.downtime());
  }

  #flipBitIn(name, files) {
    const { path, size } = this.random.pick(files);
    this.fleet.mayFail.add(name);
    this.sim.disk(name).flipBit(path, this.random.integer(0, size - 1), this.random.integer(0, 7));
  }

  #administer(name, method, subject) {
    const pending = this.fleet.running.get(name)?.channel[method](subject, { timeout: 2000 });
    if (pending) this.run.track(pending.catch((error) => this.run.allow(error, ADMIN_ERRORS)));
  }

  #later(delayMs, kind, name) {
    void this.sim.sleep(delayMs).then(() => this.run.hasFaults && this.#do(kind, name));
  }

  #do(kind, name) {
    this.run.note(`${kind} ${name ?? ''}`);
    return this[kind](name);
  }
}
