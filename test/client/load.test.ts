import { expect } from 'chai';
import { ReplicatedMap } from '../../lib/index.js';
import { clientOf, hold } from '../support/clients.js';
import { counterAt, quietCluster } from '../support/consensus.js';
import { setRoundTrip } from '../support/networks.js';
import { simulated, tracked } from '../support/sim.js';

const once = (scenario) => simulated(scenario, { runs: 1 });

/** Keeps `inFlight` writes of `bytes` going. The function that it returns ends them. */
function flood(host, inFlight, bytes) {
  const [map, value] = [new ReplicatedMap(host, 'm'), 'x'.repeat(bytes)];
  let isOn = true;
  const loops = Array.from({ length: inFlight }, async () => {
    while (isOn) await map.set('k', value, { timeout: Infinity });
  });
  return () => ((isOn = false), Promise.all(loops));
}

const blob = () => ({
  apply: (length) => 'x'.repeat(length),
  query: () => null,
  snapshot: () => 0,
  restore() {},
});

describe('Clients under load', () => {
  for (const [heavy, modest] of [
    ['client', 'client'],
    ['member', 'client'],
    ['client', 'member'],
  ])
    it(
      `a ${heavy} that fills a follower's link to the leader leaves room for a ${modest}`,
      once(async (sim) => {
        const [, member] = await quietCluster(sim);
        const hostOf = (kind, name) => (kind === 'member' ? member : clientOf(sim, [member], { name }));
        const hosts = [await hostOf(heavy, 'X'), await hostOf(modest, 'Y')];
        setRoundTrip(sim, 200);
        const stop = flood(hosts[0], 100, 50_000);
        await sim.sleep(1500);
        const call = tracked(counterAt(hosts[1]).add(1));
        await sim.sleep(2500);
        expect(call.value).to.equal(1);
        await stop();
      }),
    );

  it(
    'a client keeps its lock, and gets its turn, while the member has stopped reading from ten others',
    once(async (sim) => {
      const [, member] = await quietCluster(sim);
      const clients = [];
      for (let id = 0; id <= 10; id++) clients.push(await clientOf(sim, [member], { name: `X${id}` }));
      const modest = clients.pop();
      const held = hold(modest);
      await sim.until(() => held.grant);
      setRoundTrip(sim, 400);
      const stops = clients.map((client) => flood(client, 8, 500_000));
      await sim.sleep(1500);
      expect(await counterAt(modest).add(1, { timeout: 8000 })).to.equal(1);
      expect(held.grant.signal.aborted).to.be.false;
      setRoundTrip(sim, 1);
      await Promise.all(stops.map((stop) => stop()));
    }),
  );

  it(
    'stay at a member while they wait their turn',
    once(async (sim) => {
      const [, member] = await quietCluster(sim);
      const clients = [];
      for (let id = 0; id < 12; id++)
        clients.push(await clientOf(sim, [member], { name: `X${id}`, sessionTimeout: 60_000 }));
      setRoundTrip(sim, 600);
      const write = (client) =>
        new ReplicatedMap(client, 'm').set('k', 'x'.repeat(9e5), { timeout: Infinity });
      const writes = tracked(Promise.all(clients.flatMap((client) => Array(6).fill(client).map(write))));
      for (; !writes.settled; await sim.sleep(250))
        for (const client of clients) expect(client.status().member).to.equal(member.name);
      expect(writes.error).to.be.undefined;
    }),
  );

  it(
    'get a result that takes 15 s to arrive',
    once(async (sim) => {
      const channels = await quietCluster(sim);
      await new ReplicatedMap(channels[0], 'm').set('k', 'x'.repeat(1e6));
      const client = await clientOf(sim, channels, { sessionTimeout: 60_000 });
      await sim.sleep(1000);
      sim.network.bytesPerMs = 70;
      expect(await new ReplicatedMap(client, 'm').get('k', { timeout: 120_000 })).to.have.length(1e6);
    }),
  );

  it(
    'answers many large reads that a write follows',
    once(async (sim) => {
      const [leader] = await quietCluster(sim);
      await new ReplicatedMap(leader, 'm').set('k', 'x'.repeat(1e6));
      const map = new ReplicatedMap(await clientOf(sim, [leader]), 'm');
      const lengths = Array.from({ length: 40 }, async () => (await map.get('k')).length);
      await map.set('k', '');
      expect(await Promise.all(lengths)).to.eql(Array(40).fill(1e6));
    }),
  );

  it(
    'takes more large results than a member would hold for it, and leaves none in the state',
    once(async (sim) => {
      const [leader] = await quietCluster(sim, 'raft', ['A'], { machines: { blob } });
      const client = await clientOf(sim, [leader]);
      const ends = [];
      client.on('session', (event) => ends.push(event));
      const submit = async () => (await client.machine('blob').submit(1e6)).length;
      expect(await Promise.all(Array.from({ length: 80 }, submit))).to.eql(Array(80).fill(1e6));
      await sim.sleep(1000);
      const backup = Buffer.concat(await leader.backup().toArray());
      expect(backup.length).to.be.below(1e5);
      expect(ends).to.eql([]);
    }),
  );
});
