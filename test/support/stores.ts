import { once } from 'node:events';
import { expect } from 'chai';
import { Channel } from '../../lib/index.js';
import { rejection, simulated } from './sim.js';

/** Keys that a user may come up with. UTF-8 would turn the two lone surrogates into the one character after them. */
export const ODD_KEYS = [
  '\ud800',
  '\udc00',
  '\ufffd',
  '"\\ud800"',
  '"',
  '\0',
  '🍰',
  '__proto__',
  'k'.repeat(100_000),
];

/** A test on one simulated member. Its time is virtual, while `Date.now` stands all but still. */
export const alone = (scenario, properties = {}) =>
  simulated(
    async (sim) => {
      const [channel] = await sim.cluster('local', ['A'], { properties });
      await scenario(channel, sim);
    },
    { runs: 1 },
  );

/** A test in which `callsAt(channel)` gives calls that must fail after the default timeout while the member is cut off. */
export const failsWithoutMajority = (callsAt) =>
  simulated(
    async (sim) => {
      const [lost, ...others] = await sim.cluster('raft', ['A', 'B', 'C']);
      const calls = await callsAt(lost);
      await Promise.all(calls.map((call) => call()));
      sim.partition([lost], others);
      const began = sim.now;
      for (const { code } of await Promise.all(calls.map((call) => rejection(call()))))
        expect(code).to.be.oneOf(['TIMEOUT', 'OUTCOME_UNKNOWN']);
      expect(sim.now - began).to.be.closeTo(5000, 200);
      sim.heal();
      await lost.ready();
      await Promise.all(calls.map((call) => call()));
    },
    { runs: 2 },
  );

/** The process's warnings while `action` runs. */
export async function warningsOf(action) {
  const [{ emitWarning }, warnings] = [process, []];
  process.emitWarning = (warning) => warnings.push(warning);
  try {
    await action();
  } finally {
    process.emitWarning = emitWarning;
  }
  return warnings;
}

/** Call it inside `describe`. Each test gets a real member as `channel`, and `serve` gives the URL of an Express app. */
export function realMember() {
  const servers = [];
  const world = {
    channel: undefined,
    async serve(app) {
      const server = app.set('env', 'test').listen(0, '127.0.0.1');
      servers.push(server);
      await once(server, 'listening');
      return `http://127.0.0.1:${server.address().port}`;
    },
  };
  beforeEach(async () => {
    world.channel = await Channel.open('local');
    await world.channel.connect();
  });
  afterEach(async () => {
    for (const server of servers.splice(0)) server.close().closeAllConnections();
    await world.channel.close();
  });
  return world;
}
