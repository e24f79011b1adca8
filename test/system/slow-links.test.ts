import { once as event } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { pino } from 'pino';
import { Channel, Counter } from '../../lib/index.js';
import { ZooKeeperClient } from '../../lib/zookeeper/index.js';
import { describeOnBoth } from '../support/consensus.js';
import { CONSENSUS_STACKS, GROUP_STACKS, liveOnSlowLink, setRoundTrip } from '../support/networks.js';
import { freePortRange } from '../support/processes.js';
import { simulated } from '../support/sim.js';
import { stackWith } from '../support/stacks.js';
import { clientEnv, ensemble, settled } from '../support/zk-sim.js';

const SECRET = 'the secret of this cluster';
const once = (scenario) => simulated(scenario, { runs: 1 });

const SETTINGS = {
  'three members with a secret, from cold': { size: 3, jitter: 0.3, secret: SECRET },
  'five members whose link turns slow': { size: 5, jitter: 0.1, turnsSlow: true, silently: true },
};

describe('a slow link, in the simulator', () => {
  for (const stack of [...GROUP_STACKS, ...CONSENSUS_STACKS])
    for (const roundTripMs of [200, 500, 1000, 2000])
      for (const [title, setting] of Object.entries(SETTINGS))
        it(
          `serves ${title} on ${stack} at ${roundTripMs} ms`,
          once((sim) => liveOnSlowLink(sim, { stack, roundTripMs, ...setting })),
        );
});

describeOnBoth('slow links', () => {
  it(
    'let ZooKeeper servers form, serve and fail over at a round trip of 2 s',
    once(async (sim) => {
      setRoundTrip(sim, 2000, 0.2);
      const [leader, ...rest] = await ensemble(sim);
      const env = await clientEnv(sim);
      const client = await ZooKeeperClient.connect(`127.0.0.1:${rest[0].address.port}`, { env });
      await client.create('/before', 'kept');
      sim.crash(leader);
      await settled(sim, rest);
      expect(await client.create('/after')).to.equal('/after');
      await client.close();
    }),
  );
});

describe('a slow link, on real sockets', () => {
  const ROUND_TRIP_MS = 2000;
  let cleanUps;
  beforeEach(() => (cleanUps = []));
  afterEach(() => Promise.all(cleanUps.map((cleanUp) => cleanUp())));

  /** Holds every chunk for half a round trip, and a new connection for a whole one more. */
  async function slowProxy() {
    const proxy = { target: 0, port: 0 };
    const carry = (from, to) =>
      from
        .on('data', (chunk) => void sleep(ROUND_TRIP_MS / 2).then(() => to.write(chunk)))
        .on('close', () => void sleep(ROUND_TRIP_MS / 2).then(() => to.end()));
    const server = createServer(async (near) => {
      near.on('error', () => undefined);
      cleanUps.push(() => near.destroy());
      await sleep(ROUND_TRIP_MS);
      if (near.destroyed) return;
      const far = connect(proxy.target, '127.0.0.1').on('error', () => undefined);
      cleanUps.push(() => far.destroy());
      carry(near, far);
      carry(far, near);
    }).listen(0, '127.0.0.1');
    await event(server, 'listening');
    cleanUps.push(() => server.close());
    return Object.assign(proxy, { port: server.address().port });
  }

  it('lets members with TLS form a cluster, and replace its leader', async function () {
    this.timeout(150_000);
    const names = ['A', 'B', 'C'];
    const proxies = await Promise.all(names.map(slowProxy));
    const ports = await freePortRange(names.length);
    const hosts = proxies.map(({ port }) => `127.0.0.1:${port}`);
    const stack = stackWith('raft', { RAFT: { storage: 'memory' } });
    const channels = await Promise.all(
      names.map(async (name, place) => {
        const proxy = proxies[place];
        proxy.target = ports[place];
        const properties = { hosts, secret: SECRET, bind_port: proxy.target, external_port: proxy.port };
        const channel = await Channel.open(stack, { name, properties, logger: pino({ level: 'silent' }) });
        cleanUps.push(() => channel.close({ graceful: false }));
        await channel.connect('slow');
        return channel;
      }),
    );
    await Promise.all(channels.map((channel) => channel.ready({ timeout: 60_000 })));
    const leader = channels.find((channel) => channel.status().role === 'leader');
    const counter = new Counter(
      channels.find((channel) => channel !== leader),
      'count',
    );
    expect(await counter.add(1)).to.equal(1);
    await leader.close({ graceful: false });
    expect(await counter.add(1)).to.equal(2);
  });
});
