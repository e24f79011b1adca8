import assert from 'node:assert/strict';
import { Client, Lock } from '../../../lib/index.js';
import { journalNamed } from './journal.js';
import { exclusion } from './locks.js';

/**
 * Clients get what members get: their calls apply once and in order, and their locks exclude, while they move between
 * members, are cut off, stall and crash.
 */
export function clients(run) {
  const { sim, fleet, plan } = run;
  const { random } = sim;
  const journal = journalNamed(run, 'journal of clients');
  const guard = exclusion(run);
  const names = ['X', 'Y', 'Z'].slice(0, random.integer(1, 3));
  const live = new Map();
  const addresses = plan.names.map((_, place) => `127.0.0.1:${7800 + place}`);

  const takeLock = (holder, holdMs, timeout) =>
    new Lock(holder, 'of clients').run(
      async (grant) => {
        const leave = guard.enter(holder, grant);
        await sim.sleep(holdMs);
        leave();
      },
      { timeout },
    );

  function use(client) {
    const { name } = client;
    const repeat = (step) => run.keepCalling(undefined, () => live.get(name) === client && step());
    let { member } = client.status();
    live.set(name, client);
    client.on('session', (session) => session ?? run.paths.add("client's session ended"));
    journal.keepCalling(client, repeat);
    for (let caller = 0; caller < 2; caller++)
      repeat(() =>
        takeLock(client, random.fraction() * random.pick([30, 300, 2000]), random.pick([50, 3000])).catch(
          (error) => run.allow(error, ['TIMEOUT', 'LOCK_LOST', 'CLOSED']),
        ),
      );
    repeat(() => {
      const now = client.status().member ?? member;
      if (now !== member) run.paths.add('client moved');
      member = now;
    });
  }

  async function connect(name) {
    const { secret, roundTripMs = 0 } = plan;
    // A client's keepalive takes three round trips where a member's takes two, and to connect takes about ten.
    const sessionTimeout = roundTripMs ? 15_000 : random.pick([1000, 3000, 10_000]);
    const options = { name, secret, sessionTimeout, timeout: 10_000 + 10 * roundTripMs };
    for (; ; await sim.sleep(100)) {
      const client = await sim
        .start(name, (env) => Client.connect(addresses, { ...options, env }))
        .catch((error) => run.allow(error, ['NOT_CONNECTED']));
      if (client) return use(client);
    }
  }

  async function harm(name) {
    const client = live.get(name);
    const kind = random.pick(['cut', 'cut', 'cutBack', 'isolate', 'stall', 'crash', 'close']);
    const { member = random.pick(plan.names) } = client.status();
    if (kind === 'cut') return sim.partition([name], [member]);
    if (kind === 'cutBack') return sim.cut(member, name);
    if (kind === 'isolate') return sim.isolate(name);
    if (kind === 'stall') return sim.stall(name, random.pick([300, 2500]));
    live.delete(name);
    if (kind === 'crash') sim.crash(name, { silently: random.chance(0.5) });
    else await client.close();
    await connect(name);
  }

  /** The members' faults heal the network, so the clients' cuts end with those. */
  async function runClient(name) {
    await connect(name);
    while (await sim.sleep(random.fraction() * 2000).then(() => run.hasFaults)) await harm(name);
  }

  for (const name of names) run.track(runClient(name));

  return async () => {
    const all = [...live.values()];
    await run.until(
      () => all.every((client) => client.status().ready && !sim.isStalled(client)),
      () => all.map((client) => `${client.name}: ${client.status().whyNotReady}`).join('\n'),
    );
    // A client that has just woken still looks ready, until it learns that its session has ended.
    await Promise.all(all.map((client) => client.machine('journal of clients').query('length')));
    await journal.check([...all, random.pick(fleet.channels)]);
    for (const holder of [...all, random.pick(fleet.channels)]) await takeLock(holder, 0, run.timeLeft);
    await Promise.all(all.map((client) => client.close()));
    for (const name of names)
      assert.equal(sim.handles(name), 0, `${name} has timers or sockets left after its close.`);
  };
}
