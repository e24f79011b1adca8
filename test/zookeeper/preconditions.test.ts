import { expect } from 'chai';
import { CreateMode, Status } from '../../lib/zookeeper/protocol/codes.js';
import { describeOnBoth } from '../support/consensus.js';
import { simulated } from '../support/sim.js';
import { all, create, ensemble, get, set, settled, standalone } from '../support/zk-sim.js';

const once = (scenario) => simulated(scenario, { runs: 1 });
const LOCAL = { localSessionsEnabled: true, localSessionsUpgradingEnabled: true };
const LONG = { timeoutMs: 40_000 };
const MINUTES = 200_000;
const DAY = 86_400_000;

const nodesAt = async (server) =>
  (await server.read({ op: 'getChildren', path: '/' })).children
    .filter((name) => name !== 'zookeeper')
    .sort();
const sessionsAt = async (server) => Number(/zk_global_sessions\t(\d+)/.exec(await server.word('mntr'))[1]);
const holdLink = (sim, server) => sim.intercept(({ from, lane }) => from === server.name && lane === 'link');

/** Each lets a client send something at `server` that does not get through, and returns much later. */
const OUTAGES = {
  async 'its server was cut off for 4 s'(sim, [leader, server, other], send) {
    sim.partition([server], [leader, other]);
    await send();
    await sim.sleep(4000);
  },
  async 'there was no leader for minutes'(sim, servers, send) {
    sim.partition(...servers.map((server) => [server]));
    await send();
    await sim.sleep(MINUTES);
  },
  async "its server's wall clock was a day ahead"(sim, [leader, server, other], send) {
    sim.stepWallClock(server, DAY);
    await this['its server was cut off for 4 s'](sim, [leader, server, other], send);
  },
  async "the log's time stood still, because the others came back with clocks that were behind"(
    sim,
    [leader, server, other],
    send,
  ) {
    sim.partition([server], [leader, other]);
    await send();
    for (const lost of [leader, other]) sim.crash(lost);
    await sim.sleep(MINUTES);
    for (const lost of [leader, other]) {
      await lost.start();
      sim.stepWallClock(lost, -DAY);
    }
    await sim.until(() => [leader, other].some(({ status }) => status.role === 'leader'));
  },
  async 'its server was paused'(sim, [, server], send) {
    sim.stall(server, 8000);
    await send();
    await sim.sleep(8000);
  },
};

describeOnBoth('What a client that has gone left at its server', () => {
  for (const outage of Object.keys(OUTAGES)) {
    for (const [sessions, config] of Object.entries({ local: LOCAL, global: {} })) {
      it(
        `has no effect after ${outage}, with ${sessions} sessions`,
        once(async (sim) => {
          const servers = await ensemble(sim, config);
          const client = await servers[1].connect(LONG);
          await client.ok(create('/early'));
          await OUTAGES[outage](sim, servers, async () => {
            client.pipeline([create('/late'), create('/owned', { flags: CreateMode.ephemeral })]);
            await sim.sleep(10);
            client.close();
          });
          sim.heal();
          await settled(sim, servers);
          await sim.sleep(3000);
          expect(await sessionsAt(servers[0])).to.equal(sessions === 'local' ? 0 : 1);
          expect(await nodesAt(servers[0])).to.eql(['early']);
        }),
      );
    }
  }

  it(
    'opens no session late',
    once(async (sim) => {
      const servers = await ensemble(sim);
      sim.partition(...servers.map((server) => [server]));
      expect((await servers[1].connect(LONG)).session).to.equal(undefined);
      await sim.sleep(MINUTES);
      sim.heal();
      await settled(sim, servers);
      await sim.sleep(3000);
      expect(await sessionsAt(servers[0])).to.equal(0);
    }),
  );

  it(
    'takes effect if it was sent just before, even as the first write in a long time',
    once(async (sim) => {
      const [leader, follower] = await ensemble(sim, LOCAL);
      await sim.sleep(MINUTES);
      const client = await follower.connect();
      client.pipeline([create('/a'), create('/b')]);
      await new Promise((resolve) =>
        sim.intercept((packet) => void (packet.header('REPLICA')?.type === 'forward' && resolve())),
      );
      client.close();
      await sim.sleep(500);
      expect(await nodesAt(leader)).to.eql(['a', 'b']);
    }),
  );

  it(
    'is not sent again behind the writes of the next connection of a local session',
    once(async (sim) => {
      const [leader, follower, other] = await ensemble(sim, LOCAL);
      const first = await follower.connect();
      await first.ok(create('/x'));
      const lost = [];
      const restore = sim.intercept(
        (packet) =>
          packet.from === follower.name &&
          packet.header('REPLICA')?.type === 'forward' &&
          lost.push(packet) > 0,
      );
      first.send(set('/x', 'old'));
      await sim.sleep(10);
      first.close();
      await leader.process.channel.transferLeadership(other.name);
      await (await other.connect()).ok(create('/in-the-new-term'));
      await sim.sleep(50);
      const newer = (await follower.resume(first)).send(set('/x', 'new'));
      await sim.sleep(10);
      restore();
      for (const packet of lost) packet.deliver();
      expect((await newer).status).to.equal(Status.ok);
      await sim.sleep(500);
      expect((await other.read(get('/x'))).data).to.equal('new');
    }),
  );
});

describeOnBoth('The writes of a client that is still waiting', () => {
  it(
    'take effect once and in order, although the first have missed their time',
    once(async (sim) => {
      const [leader, follower] = await ensemble(sim, LOCAL);
      const client = await follower.connect(LONG);
      const restore = holdLink(sim, follower);
      const replies = [];
      for (let count = 0; count < 12; count++) {
        replies.push(client.send(create('/n-', { flags: CreateMode.sequential })));
        await sim.sleep(250);
      }
      restore();
      const paths = (await Promise.all(replies)).map(({ path }) => path?.slice(1));
      expect(paths).to.eql(await nodesAt(leader));
    }),
  );

  it(
    'reach a leader that is always more than 2 s away',
    once(async (sim) => {
      const [, follower] = await ensemble(sim);
      const client = await follower.connect(LONG);
      sim.intercept((packet) => {
        if (packet.from !== follower.name || packet.header('REPLICA')?.type !== 'forward') return false;
        void sim.sleep(3000).then(() => packet.deliver());
        return true;
      });
      await client.ok(create('/x'));
    }),
  );
});

describe('A standalone server that was paused', () => {
  it(
    'applies the writes of a client that has waited, and not of one that has gone',
    once(async (sim) => {
      const server = await standalone(sim, LOCAL);
      const [waiting, gone] = [await server.connect(LONG), await server.connect(LONG)];
      sim.stall(server, 10_000);
      const replies = all(waiting, [create('/a'), create('/b')]);
      gone.send(create('/late'));
      await sim.sleep(10);
      gone.close();
      await replies;
      expect(await nodesAt(server)).to.eql(['a', 'b']);
    }),
  );

  it(
    'applies no write that is older than its session timeout',
    once(async (sim) => {
      const server = await standalone(sim, LOCAL);
      const silent = await server.connect();
      sim.stall(server, MINUTES);
      expect((await silent.send(create('/late'))).status).to.equal(Status.connectionLoss);
      expect(await nodesAt(server)).to.eql([]);
    }),
  );
});
