import assert from 'node:assert/strict';
import { limits } from '../../lib/core/limits.js';
import { Counter } from '../../lib/index.js';
import { setRoundTrip } from '../support/networks.js';

export const LASTING = ['slow link', 'partial partition', 'repeated stalls'];

const SHARE_OF_SEEDS = 0.12;
/** What a recovery may take beyond that on a fast link: dials, a few view changes, an election and the last calls. */
const RECOVERY_ROUND_TRIPS = 60;
const NOTICE_MS = 2000;
/** Longer than it takes to exclude a silent member. */
const STABLE_MS = 8000;
const STALLS = 6;
const WRITE_MS = 10_000;

/** What a plan changes for a fault that outlasts the others. Everything must recover while it is still there. */
export function lastingPlanOf(random, plan) {
  if (plan.disasters || !random.chance(SHARE_OF_SEEDS)) return {};
  const lasting = random.pick(['slow link', ...LASTING]);
  if (lasting !== 'slow link') return { lasting };
  const roundTripMs = random.pick([200, 500, 1000, 2000]);
  const slowness = 1 + roundTripMs / 400;
  // No lease can be renewed if it is shorter than the two round trips of a keepalive.
  const protocols = plan.stack.protocols.map((layer) =>
    layer.protocol === 'REPLICA' ? { ...layer, session_timeout: 10_000 } : layer,
  );
  return {
    lasting,
    roundTripMs,
    stack: { protocols },
    faultsMs: plan.faultsMs * slowness,
    paceMs: plan.paceMs * slowness,
  };
}

export class LastingFault {
  /** The sizes of the commands that wait to be applied, by any key. A workload with large ones keeps it. */
  backlog = new Map();
  #backlogRoundTrips = 0;

  constructor(readonly run) {
    Object.assign(this, { sim: run.sim, random: run.sim.random, plan: run.plan, fleet: run.fleet });
  }

  get extraRecoveryMs() {
    return (RECOVERY_ROUND_TRIPS + this.#backlogRoundTrips) * (this.plan.roundTripMs ?? 0);
  }

  /** A link is slow from the start, or turns slow under a group that serves. */
  async beforeFaults() {
    const { sim, random, plan, fleet } = this;
    if (!plan.roundTripMs) return;
    const isCold = random.chance(0.3);
    if (!isCold) await sim.until(() => fleet.allServe);
    this.#slowDown();
  }

  async afterFaults() {
    const { lasting } = this.plan;
    if (!lasting) return;
    this.run.paths.add(lasting);
    this.#backlogRoundTrips = this.#roundTripsForBacklog();
    if (lasting === 'slow link') this.#slowDown();
    else if (lasting === 'partial partition') await this.#cutAllButATree();
    else await this.#stallRepeatedly();
  }

  /** A group that only ever recovers, to fall apart again, would pass the other checks. Returns for how long it was stable. */
  async checkStable() {
    const { sim, plan, fleet, run } = this;
    if (!plan.lasting || plan.lasting === 'repeated stalls') return 0;
    const stateOf = (channel) => `view ${channel.view?.id} in term ${channel.status().term}`;
    for (
      let agreed = { state: '', since: sim.now };
      sim.now - agreed.since < STABLE_MS;
      await sim.sleep(100)
    ) {
      const states = new Set(fleet.channels.map(stateOf));
      const state = states.size === 1 ? [...states].join() : '';
      if (state !== '' && state === agreed.state) continue;
      assert.ok(run.timeLeft > 0, `The group does not settle with a ${plan.lasting}: ${[...states]}`);
      agreed = { state, since: sim.now };
    }
    return STABLE_MS;
  }

  /** A link carries one window in a round trip, and a command crosses two: to the leader, and on from there. */
  #roundTripsForBacklog() {
    const { stack, windowBytes } = this.plan;
    const fragmentBytes = stack.protocols.find(({ protocol }) => protocol === 'FRAG')?.frag_size ?? Infinity;
    let cost = 0;
    for (const bytes of this.backlog.values())
      cost += bytes + Math.ceil(bytes / fragmentBytes) * limits.itemOverheadBytes;
    return 2 * Math.floor(cost / windowBytes);
  }

  #slowDown() {
    this.run.note(`round trip of ${this.plan.roundTripMs} ms`);
    setRoundTrip(this.sim, this.plan.roundTripMs, this.random.pick([0, 0.1, 0.3]));
  }

  /** Every member keeps a route to every other, if only through the rest. */
  async #cutAllButATree() {
    const { sim, random, plan, run } = this;
    const chance = random.pick([0.3, 1]);
    const joined = [];
    for (const left = [...plan.names]; left.length > 0;) {
      const [name] = left.splice(random.integer(0, left.length - 1), 1);
      const parent = joined.length > 0 && random.pick(joined);
      for (const other of joined.filter((one) => one !== parent && random.chance(chance))) {
        const ways = [
          [name, other],
          [other, name],
        ];
        for (const [from, to] of random.pick([ways, ways, [ways[0]], [ways[1]]])) {
          run.note(`lasting cut from ${from} to ${to}`);
          sim.cut(from, to);
        }
      }
      joined.push(name);
    }
    // Until then the members may look well only because they have not noticed.
    await sim.sleep(NOTICE_MS);
  }

  /** One member's loop is blocked again and again, with a moment between. A majority without it must take writes. */
  async #stallRepeatedly() {
    const { sim, random, plan, fleet, run } = this;
    await sim.until(() => fleet.allServe, { timeout: 5000 }).catch(() => undefined);
    const name = (random.chance(0.5) && fleet.leaders[0]) || random.pick(plan.names);
    const stallMs = random.pick([700, 1800, 1800, 2500]);
    const writer = fleet.channels.find((channel) => channel.name !== name);
    const mustWrite =
      plan.hasConsensus && !plan.isZooKeeper && fleet.mayLoseMinority && fleet.mayFail.size === 0;
    const stalling = (async () => {
      for (let count = 0; count < STALLS; count++) {
        run.note(`stall ${name} for ${stallMs} ms`);
        sim.stall(name, stallMs);
        await sim.sleep(stallMs + random.pick([0.1, 1, 10]));
      }
    })();
    if (mustWrite)
      await new Counter(writer, 'during stalls')
        .add(1, { timeout: Math.min(WRITE_MS, STALLS * stallMs) })
        .catch((error) => assert.fail(`No write at ${writer.name} while ${name} stalls: ${error.message}`));
    await stalling;
  }
}
