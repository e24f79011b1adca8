import { majorityOf } from '../../lib/consensus/index.js';
import { copyOf, rollBack } from '../support/disks.js';
import { Faults } from './faults.js';
import { RESET_AFTER_MS, someOf } from './plan.js';

const DAY = 86_400_000;

/** Faults beyond the loss of a minority, at any time, and the check that none of them founds a cluster unasked. */
export class Disasters extends Faults {
  /** Those that have served in a cluster, and have lost nothing since. */
  holders = new Set();
  /** When each member's disk or memory was harmed. */
  harms = [];
  tailsDamaged = 0;
  hasRolledBack = false;
  /** Two clusters may have come about. */
  mayHaveRivals = false;
  /** Each with its own id, the cluster that it is of, and when it was asked for. */
  backups = [];
  #copies = new Map();
  #wild;
  #isRestoring = false;
  #resetAt = -Infinity;

  constructor(run) {
    super(run);
    const { fleet, plan, random } = this;
    this.#showPeers();
    if (this.#has('absentee') && plan.voterCount >= 3) fleet.absent.add(random.pick(this.#founders));
    if (this.#has('wildClock'))
      this.#wild = { name: random.pick(this.names), byMs: random.pick([DAY, -DAY]), isOn: false };
    const clusters = new Set();
    fleet.observers.push((channel) => {
      if (this.#wild?.isOn && this.#wild.name === channel.name && plan.isDurable)
        this.sim.stepWallClock(channel.name, this.#wild.byMs);
      let ledAt = this.sim.now;
      channel.on('leader', (leader) => {
        const { clusterId } = channel.status();
        ledAt = this.sim.now;
        if (leader !== channel.name || !clusterId || clusters.has(clusterId)) return;
        clusters.add(clusterId);
        this.#checkFounding(channel.name, clusterId);
      });
      channel.on('reset', () => this.#checkReset(channel.name, this.sim.now - ledAt));
    });
  }

  get plan() {
    return this.run.plan;
  }

  chooseKinds() {
    const { random, plan } = this;
    const ordinary = ['isolate', 'split', 'stall', 'degradeNetwork', 'transfer', 'close'];
    const durable = ['crash', 'crashAll', 'changeVoters', 'changeVoters'];
    return [...someOf(random, plan.isDurable ? [...ordinary, ...durable] : ordinary, 0.3), ...plan.disasters];
  }

  async inject() {
    const { sim, fleet, random } = this;
    if (fleet.absent.size > 0)
      await this.run.operator.ask(random.pick(fleet.channels), 'foundCluster', { timeout: 5000 });
    else if (random.chance(0.8)) await sim.until(() => fleet.allServe);
    await super.inject();
    this.#showPeers();
    for (const name of [...fleet.absent]) {
      fleet.absent.delete(name);
      fleet.start(name);
    }
    // A jump is believed only once it has lasted a minute.
    if (this.#wild?.isOn && random.chance(0.3)) await sim.sleep(62_000);
  }

  get hasHadLoneVoter() {
    return this.sim.logs.some(({ fields }) => fields.voters?.seats.length === 1);
  }

  /** Whether every disk that a write needed may have lost it. */
  get mayHaveLostCommits() {
    return this.hasRolledBack || this.tailsDamaged >= (this.hasHadLoneVoter ? 1 : 2);
  }

  served(name) {
    this.holders.add(name);
  }

  harmed(name) {
    this.holders.delete(name);
    this.harms.push({ name, at: this.sim.now });
  }

  /** Whether the faults so far can make a member stop with this code. */
  explains(code) {
    const hasLostEntries = this.hasRolledBack || this.tailsDamaged > 0;
    return {
      RIVAL_CLUSTER: this.mayHaveRivals,
      COMMITS_LOST: this.mayHaveLostCommits,
      DATA_DAMAGED: hasLostEntries,
      // A voter that has forgotten its vote can give one term two leaders.
      INVARIANT_BROKEN:
        this.hasRolledBack && this.sim.logs.some(({ message }) => /cannot lead term/.test(message)),
    }[code];
  }

  mayNeedOperator(isInDoubt) {
    const { harms, sim } = this;
    const isThin = ({ fields: { voters } }) =>
      voters && voters.seats.filter(({ disk }) => disk).length <= majorityOf(voters.seats.length);
    const isFragile =
      isInDoubt || sim.logs.some(isThin) || sim.logs.some(({ fields }) => fields.voters?.altered);
    return this.mayHaveRivals || harms.length > 1 || (harms.length === 1 && isFragile);
  }

  absentee() {}

  wipeAny(name) {
    this.#harm(name, 'wipe at any time', () => (this.sim.crash(name), this.sim.disk(name).wipe()));
  }

  crashAny(name) {
    this.wipeAny(name);
  }

  wipeMajority() {
    for (const name of someOf(this.random, this.names, 0.7)) this.wipeAny(name);
  }

  crashMajority() {
    this.wipeMajority();
  }

  close(name) {
    if (this.plan.isDurable) return super.close(name);
    if (this.fleet.running.has(name))
      this.#harm(name, 'wipe at any time', (member) => this.fleet.close(member));
  }

  crash(name, pauseMs) {
    if (!this.fleet.absent.has(name)) super.crash(name, pauseMs);
  }

  stall(name) {
    if (!this.fleet.absent.has(name)) super.stall(name);
  }

  damageAnyTail(name) {
    if (this.random.chance(0.3)) return this.harmUpToDateFollower('cutTail');
    this.cutTail(name);
  }

  cutTail(name) {
    this.#harm(name, 'damaged tail', () => (this.tailsDamaged++, this.harmTailOf(name)));
  }

  rollBack(name) {
    const copy = (who) =>
      this.fleet.running.get(who)?.isServing() && this.#copies.set(who, copyOf(this.sim, who));
    if (this.random.chance(0.5)) return this.harmUpToDateFollower('putCopyBack', copy);
    if (this.#copies.has(name)) this.putCopyBack(name);
    else copy(name);
  }

  putCopyBack(name) {
    const copy = this.#copies.get(name);
    if (!copy) return;
    this.#harm(name, 'older copy put back', () => {
      this.hasRolledBack = true;
      // The copy may be of a cluster that has been replaced since.
      this.mayHaveRivals = true;
      this.sim.crash(name);
      return rollBack(this.sim, name, copy);
    });
  }

  dnsOutage() {
    this.run.paths.add('DNS outage');
    const names = someOf(this.random, this.names, 0.7);
    for (const name of names) this.sim.dns.delete(`${name}.peers`);
    // Only a member that starts can take the outage for the absence of a group.
    if (this.random.chance(0.5)) {
      this.isolate(names[0]);
      this.crashAny(names[0]);
    }
    void this.sim.sleep(this.random.pick([500, 4000, 9000])).then(() => this.#showPeers());
  }

  /** Discovery tells a restarted member of nobody else, and nobody can call it. */
  async hide(name) {
    this.mayHaveRivals = true;
    this.sim.dns.set(`${name}.peers`, [this.sim.ipOf(name)]);
    this.isolate(name);
    this.crashAny(name);
    await this.sim.sleep(5000);
  }

  async forceByMistake(name) {
    const channel = this.fleet.running.get(name)?.channel;
    if (!channel?.status().ready) return;
    this.mayHaveRivals = true;
    this.isolate(name);
    await this.run.operator.ask(channel, 'forceQuorum', { acceptDataLoss: true });
  }

  wildClock() {
    const wild = this.#wild;
    if (wild.isOn || !this.fleet.running.has(wild.name)) return;
    wild.isOn = true;
    this.run.paths.add('wild clock');
    this.sim.stepWallClock(wild.name, wild.byMs);
  }

  /** All members lose their disks, and start again in any order, some of them with a backup. */
  async restore(name) {
    const { sim, fleet, random, run } = this;
    const source = fleet.running.get(name)?.channel;
    if (!source?.status().ready || this.#isRestoring) return;
    const backup = { clusterId: source.status().clusterId, takenAt: sim.now };
    const chunks = await source
      .backup({ timeout: 1000 })
      .toArray()
      .catch((error) => run.allow(error, ['TIMEOUT', 'CLOSED', 'READ_OVERTAKEN', 'RIVAL_CLUSTER']));
    if (!chunks || fleet.down.size + fleet.absent.size > 0 || fleet.running.size < this.names.length) return;
    this.#isRestoring = true;
    const restore = Buffer.concat(chunks);
    const restorers = someOf(random, this.#founders, 0.4);
    for (const one of this.names) this.wipeAny(one);
    for (const one of restorers) fleet.restores.set(one, restore);
    run.paths.add('restore');
    // Until the backup is on a disk, a crash would be the loss of it.
    await sim.until(() => restorers.every((one) => fleet.running.get(one)?.channel.status().clusterId));
    for (const one of restorers) this.holders.add(one);
    this.backups.push({ ...backup, id: fleet.running.get(restorers[0]).channel.status().clusterId });
    this.#isRestoring = false;
  }

  get #founders() {
    return this.names.slice(0, this.plan.voterCount);
  }

  #has(kind) {
    return this.plan.disasters.includes(kind);
  }

  #showPeers() {
    const { sim, names } = this;
    for (const name of names)
      sim.dns.set(
        `${name}.peers`,
        names.map((one) => sim.ipOf(one)),
      );
  }

  #harm(name, path, harm) {
    const { fleet } = this;
    if (fleet.down.has(name) || fleet.absent.has(name)) return;
    this.run.paths.add(path);
    this.harmed(name);
    fleet.restart(name, harm, this.downtime());
  }

  #checkFounding(founder, clusterId) {
    const { sim, run, plan } = this;
    const { parentId } = sim.logs.find(({ fields }) => fields.voters?.clusterId === clusterId).fields.voters;
    const isAsked = sim.now - run.operator.askedAt < 8000;
    const listed = plan.isDurable ? this.#founders : this.names;
    const holders = [...this.holders].filter((name) => listed.includes(name));
    // With nobody left to remember them, tokens count from the founders' clocks.
    if (!parentId && this.#wild?.isOn && sim.now - this.#resetAt > RESET_AFTER_MS)
      run.foundingsWithoutMemory++;
    // One that is not listed, and is down, cannot be known to hold anything.
    if (this.holders.size > 0 && !parentId) this.mayHaveRivals = true;
    if (parentId || isAsked || holders.length === 0 || this.#has('hide')) return;
    run.fail(new Error(`${founder} founded an empty cluster unasked, although ${holders} held one.`));
  }

  #checkReset(name, leaderlessMs) {
    const { run, plan } = this;
    run.paths.add('reset');
    this.#resetAt = this.sim.now;
    this.harmed(name);
    const wasForced = run.operator.askedAt > -Infinity;
    if (this.mayHaveRivals || wasForced || (plan.resets && leaderlessMs >= RESET_AFTER_MS)) return;
    run.fail(new Error(`${name} dropped its state ${leaderlessMs} ms after it last had a leader.`));
  }
}
