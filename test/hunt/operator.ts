const POLL_MS = 500;
/** Longer than a founding, an election or a reset takes. */
const WAIT_MS = 9000;
const REFUSALS = ['CHANGE_REFUSED', 'OUTCOME_UNKNOWN', 'TIMEOUT', 'CLOSED', 'RIVAL_CLUSTER'];

/**
 * Does what the members' own messages say, once the faults are over. Each such step gives up data, so one that the
 * faults cannot have made necessary fails the run.
 */
export class Operator {
  /** When a new cluster was last asked for. */
  askedAt = -Infinity;
  /** The codes with which members have stopped. */
  stops = new Set();

  constructor(readonly run) {}

  /** True if the manual's cure for this error, an empty directory, is under way. */
  cures(name, { code }) {
    const { disasters } = this.run;
    if (!disasters?.explains(code)) return false;
    this.stops.add(code);
    this.run.paths.add(`stop with ${code}`);
    this.#empty(name);
    return true;
  }

  ask(channel, call, options) {
    this.run.note(`${call} ${channel.name}`);
    this.askedAt = this.run.sim.now;
    return channel[call](options).then(
      () => this.run.paths.add(call),
      (error) => this.run.allow(error, REFUSALS),
    );
  }

  /** Goes on until the run ends. */
  async watch() {
    const { sim, fleet } = this.run;
    for (let since = sim.now; ; await sim.sleep(POLL_MS)) {
      if (fleet.allServe) since = sim.now;
      if (sim.now - since < WAIT_MS || !this.#mayBeNeeded) continue;
      this.run.restartRecovery();
      await this.#step();
      since = sim.now;
    }
  }

  /** With a lost disk, nobody is left who could say that a torn write at another held nothing. */
  get #mayBeNeeded() {
    const { disasters, fleet } = this.run;
    const isInDoubt = fleet.channels.some((channel) => /may have lost/.test(channel.status().whyNotReady));
    return disasters ? disasters.mayNeedOperator(isInDoubt) : isInDoubt && fleet.isAnyNotCaughtUp;
  }

  async #step() {
    const { fleet, sim } = this.run;
    const saying = (pattern) =>
      fleet.channels.filter((channel) => pattern.test(channel.status().whyNotReady));
    const strays = saying(/empty (this member's|its|the) data director|restart it/);
    const [stranded, unfounded] = [saying(/see forceQuorum/), saying(/members found/)];
    const holders = stranded.filter((channel) => channel.status().voters.length > 0);
    if (holders.length > 0 && fleet.leaders.length === 0)
      await this.ask(sim.random.pick(holders), 'forceQuorum', { acceptDataLoss: true });
    else if (strays.length > 0)
      for (const { name } of strays.filter((one) => !one.status().leader)) this.#empty(name);
    else if (unfounded.length > 0)
      await this.ask(sim.random.pick(unfounded), 'foundCluster', { timeout: 6000 });
  }

  #empty(name) {
    const { sim, fleet, disasters } = this.run;
    this.run.note(`the operator empties ${name}`);
    fleet.mayFail.add(name);
    disasters?.harmed(name);
    fleet.restart(name, () => (sim.crash(name), sim.disk(name).wipe()), 0);
  }
}
