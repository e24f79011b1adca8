import { expect } from 'chai';
import { chaos } from '../support/chaos.js';
import { lockWatch } from '../support/locks.js';
import { counterAt } from '../support/consensus.js';
import { leaderFirst, simulated } from '../support/sim.js';

/** Members come and go as they like. Crashes are spaced out, so that a majority's memory always survives. */
async function elasticUnderFaults(sim) {
  const { random } = sim;
  const names = [...'ABCDEFG'];
  const locks = lockWatch(sim);
  const running = new Set();
  const busy = new Set();
  const pending = [];
  const values = [];
  let attempts = 0;
  let calling = true;

  async function count(channel) {
    while (calling && running.has(channel.name) && sim.channel(channel) === channel) {
      attempts++;
      await counterAt(channel)
        .add(1, { timeout: 3000 })
        .then(
          (value) => values.push(value),
          ({ code }) => expect(code).to.be.oneOf(['TIMEOUT', 'OUTCOME_UNKNOWN', 'CLOSED']),
        );
      await sim.sleep(random.fraction() * 300);
    }
  }

  async function start(name) {
    const properties = { bind_port: 7800 + names.indexOf(name), port_range: 0 };
    const channel = await sim.open('elastic', { name, properties });
    await channel.connect();
    running.add(name);
    pending.push(
      count(channel),
      locks.contend(channel, () => calling),
    );
  }

  const isHealthy = () =>
    [...running].every(
      (name) =>
        sim.channel(name).status().ready &&
        sim.channel(name).status().voters.length >= Math.min(5, running.size) &&
        sim
          .channel(name)
          .status()
          .voters.every((voter) => running.has(voter)),
    );
  function toggle(name) {
    if (busy.has(name) || (running.has(name) && (running.size <= 3 || busy.size > 0 || !isHealthy()))) return;
    busy.add(name);
    const stop = () => (random.chance(0.5) ? sim.channel(name).close() : Promise.resolve(sim.crash(name)));
    pending.push((running.delete(name) ? stop() : start(name)).then(() => busy.delete(name)));
  }

  await Promise.all(names.slice(0, 3).map(start));
  await leaderFirst(
    sim,
    names.slice(0, 3).map((name) => sim.channel(name)),
  );
  for (const name of names.slice(3)) await (await sim.open('elastic', { name })).close();
  await chaos(sim, names, 20_000, Array(8).fill(toggle));
  calling = false;
  await sim.until(() => busy.size === 0);
  await Promise.all(pending);

  const channels = await leaderFirst(
    sim,
    [...running].map((name) => sim.channel(name)),
  );
  const total = await counterAt(channels[0]).get();
  expect(new Set(values).size, 'distinct results').to.equal(values.length);
  expect(total).to.be.within(Math.max(...values), attempts);
  locks.verify();
  await sim.until(isHealthy);
}

describe('an elastic group under random faults', () => {
  it(
    'keeps its state, and ends with voters that follow the view',
    simulated(elasticUnderFaults, { runs: 12 }),
  );
});
