import { expect } from 'chai';
import {
  consensusStack,
  counterAt,
  describeOnBoth,
  increment,
  protocol,
  quietCluster,
} from '../../support/consensus.js';
import { join, leaderFirst, rejection, simulated } from '../../support/sim.js';
import { withLayer } from '../../support/stacks.js';

const start = (sim, names, options) =>
  Promise.all(names.map((name) => join(sim, protocol.stack, name, options)));
const warnings = (sim) =>
  sim.logs
    .filter(({ level }) => level === 'warn')
    .map(({ message }) => message)
    .join('\n');

const staysUnready = async (channel) =>
  expect((await rejection(channel.ready({ timeout: 10_000 }))).code).to.equal('TIMEOUT');
const wipe = (sim, channel) => sim.disk(channel).wipe(sim.crash(channel));
const LAN = { bind_addr: 'site_local', allow_insecure: true };

describeOnBoth('founding', () => {
  it(
    'founds no cluster without a majority, and says who is missing',
    simulated(async (sim) => {
      const [a] = await start(sim, ['A']);
      await staysUnready(a);
      expect(warnings(sim)).to.include('Not found: B, C');
    }),
  );

  it(
    'founds none with a majority alone, and says how to',
    simulated(async (sim) => {
      const [a] = await start(sim, ['A', 'B']);
      await staysUnready(a);
      expect(a.status().whyNotReady).to.match(/Not found: C\..*quorate members found/);
    }),
  );

  it(
    'goes without an absent member when told to, shows its vacant seat, and makes it a voter before it is ready',
    simulated(async (sim) => {
      const pair = await start(sim, ['A', 'B']);
      await sim.random.pick(pair).foundCluster();
      const [leader, follower] = await leaderFirst(sim, pair, 2000);
      await increment(leader, 3);
      await sim.sleep(200);
      expect(follower.status()).to.deep.include({
        voters: ['A', 'B'],
        vacantSeats: ['C'],
        failuresTolerated: 0,
      });
      expect((await rejection(leader.addVoter('C', { timeout: 500 }))).message).to.include(
        'C to take its seat',
      );

      const [late] = await start(sim, ['C']);
      await late.ready({ timeout: 1000 });
      await sim.sleep(200);
      expect(follower.status()).to.deep.include({ vacantSeats: [], failuresTolerated: 1 });
      sim.crash(leader);
      expect(await counterAt(follower).add(1)).to.equal(4);
    }),
  );

  it(
    'is told to for one time only, and so founds no second cluster after a wipe',
    simulated(async (sim) => {
      const [a, b] = await start(sim, ['A', 'B']);
      await a.foundCluster();
      await counterAt(a).set(7);
      sim.partition([b], ['A', 'C']);
      wipe(sim, a);
      const [wiped] = await start(sim, ['A', 'C']);
      await staysUnready(wiped);
    }),
  );

  it(
    'refuses to be told with no majority, in a cluster, or beside a member that holds one',
    simulated(async (sim) => {
      const refusal = async (channel) => {
        const { code, message } = await rejection(channel.foundCluster());
        expect(code).to.equal('CHANGE_REFUSED');
        return message;
      };
      const [a] = await start(sim, ['A']);
      expect(await refusal(a)).to.include('a majority of A, B, C. Present: A.');
      const others = await start(sim, ['B', 'C']);
      await counterAt(a).set(7);
      expect(await refusal(a)).to.include('belongs to a cluster already');
      for (const channel of others) wipe(sim, channel);
      // While it still leads, it would fill their logs.
      await sim.until(() => a.status().leader === undefined);
      const [empty] = await start(sim, ['B', 'C']);
      await sim.sleep(2000);
      expect(await refusal(empty)).to.include('A holds a cluster');

      // Having seen it, they do not take its end for a first start.
      wipe(sim, a);
      await start(sim, ['A']);
      await staysUnready(empty);
      await empty.foundCluster();
      expect(await counterAt(empty).get()).to.equal(0);
    }),
  );

  it(
    'founds no empty cluster while the member that has a backup is stalled',
    simulated(async (sim) => {
      const old = await quietCluster(sim);
      await counterAt(old[0]).set(7);
      const restore = Buffer.concat(await old[0].backup().toArray());
      for (const channel of old) wipe(sim, channel);
      await (await sim.open(protocol.stack, { name: 'A' })).connect(undefined, { restore });
      sim.stall('A', 20_000);
      const [b] = await start(sim, ['B', 'C']);
      expect(await counterAt(b).get()).to.equal(7);
    }),
  );

  for (const [founders, all] of [
    ['A', 'ABC'],
    ['AB', 'ABCDE'],
  ]) {
    it(
      `lets ${founders} rejoin ${all} after a wipe, although only the others know where to look`,
      simulated(
        async (sim) => {
          const hosts = (names) => [...names].map((name) => `${sim.ipOf(name)}:7800`);
          const up = (name) => {
            const learner = !founders.includes(name);
            const properties = {
              ...LAN,
              members: [...founders],
              learner,
              hosts: hosts(learner ? all : founders),
            };
            return join(sim, protocol.stack, name, { properties });
          };
          const channels = await Promise.all([...all].map(up));
          for (const name of all) await channels[0].addVoter(name);
          await counterAt(channels[0]).set(7);
          for (const name of founders) sim.disk(name).wipe(sim.crash(name, { silently: founders === 'A' }));
          await sim.sleep(5000 + sim.random.fraction() * 10_000);
          const [back] = await Promise.all([...founders].map(up));
          expect(await counterAt(back).get()).to.equal(7);
        },
        { runs: 6 },
      ),
    );
  }

  for (const [what, named, arrange] of [
    ['a name that does not resolve', 'the name far.test', () => undefined],
    [
      'an address that is cut off',
      ':7800',
      async (sim, open) => (await open({}), sim.partition(['X'], ['A'])),
    ],
    ['a member with another secret', ':7800', (_, open) => open({ secret: 'the secret of another cluster' })],
    [
      'a proxy that hangs up',
      ':7800',
      (sim) =>
        sim.start('X', ({ network }) => {
          sim.dns.set('far.test', [sim.ipOf('X')]);
          const hangUp = (connection) => ({ data: () => connection.close(), drain() {}, closed() {} });
          return network.serve({ host: sim.ipOf('X'), port: 7800 }, hangUp);
        }),
    ],
  ]) {
    it(
      `does not take ${what} for nobody`,
      simulated(async (sim) => {
        await arrange(sim, (more) => {
          sim.dns.set('far.test', [sim.ipOf('X')]);
          return join(sim, protocol.stack, 'X', { properties: { ...LAN, learner: true, ...more } });
        });
        const [a] = await start(sim, ['A'], { properties: { ...LAN, members: 'A', hosts: 'far.test:7800' } });
        await staysUnready(a);
        expect(a.status().whyNotReady).to.match(
          new RegExp(`neither an answer nor a refusal from [\\d.]*${named}`),
        );
        await a.foundCluster();
        await a.ready();
      }),
    );
  }

  for (const discovery of [{ mcast_addr: '239.1.1.1' }, {}]) {
    it(
      `founds one on UDP ${discovery.mcast_addr ? 'with' : 'without'} a multicast group`,
      simulated(async (sim) => {
        const udp = consensusStack({}, { TCP: { protocol: 'UDP', ...discovery }, TCPPING: null });
        const stack = withLayer(udp, 'UDP', { protocol: 'PING' });
        await leaderFirst(sim, await Promise.all([...'ABC'].map((name) => join(sim, stack, name))), 2000);
      }),
    );
  }

  it(
    'founds none with a member that is set never to, which still joins and can be told to',
    simulated(async (sim) => {
      const never = { properties: { never_found: true } };
      const [[a], [c]] = [await start(sim, ['A', 'B']), await start(sim, ['C'], never)];
      await staysUnready(a);
      expect(a.status().whyNotReady).to.include('C is set never to found');
      await c.foundCluster();
      await counterAt(a).set(7);
      wipe(sim, c);
      expect(await counterAt(await sim.restart(c)).get()).to.equal(7);
    }),
  );

  it(
    'gives a wiped member its vote back',
    simulated(async (sim) => {
      const [leader, wiped] = await quietCluster(sim);
      await increment(leader, 3);
      sim.crash(wiped);
      sim.disk(wiped).wipe();
      const back = await sim.restart(wiped);
      await back.ready({ timeout: 1000 });
      sim.crash(leader);
      expect(await counterAt(back).add(1)).to.equal(4);
    }),
  );

  it(
    'does not let a wiped member help to elect one that lacks a committed write',
    simulated(async (sim) => {
      const [leader, wiped, behind] = await quietCluster(sim);
      sim.crash(behind);
      await counterAt(leader).set(7);
      sim.isolate(leader);
      sim.crash(wiped);
      sim.disk(wiped).wipe();
      const pair = await Promise.all([sim.restart(wiped), sim.restart(behind)]);
      expect((await rejection(counterAt(pair[1]).get({ timeout: 15_000 }))).code).to.equal('TIMEOUT');
      sim.heal();
      expect(await counterAt(pair[0]).get()).to.equal(7);
    }),
  );

  it(
    'founds no second cluster while a member with the old data answers',
    simulated(async (sim) => {
      const [survivor, ...lost] = await quietCluster(sim);
      await counterAt(survivor).set(7);
      for (const channel of lost) sim.disk(channel).wipe(sim.crash(channel));
      const [empty] = await Promise.all(lost.map((channel) => sim.restart(channel)));
      expect((await rejection(counterAt(empty).get({ timeout: 15_000 }))).code).to.equal('TIMEOUT');
    }),
  );

  it(
    'founds nothing among members that list different voters',
    simulated(async (sim) => {
      const [a] = await start(sim, ['A'], { properties: { members: 'A,B' } });
      await start(sim, ['B']);
      expect((await rejection(a.ready({ timeout: 5000 }))).code).to.equal('TIMEOUT');
      expect(warnings(sim)).to.include('Give all the same "members"');
    }),
  );

  it(
    'refuses a name that is not among the members',
    simulated(async (sim) => {
      expect((await rejection(sim.open(protocol.stack, { name: 'X' }))).message).to.match(/"X".*A, B, C/);
    }),
  );

  it(
    'refuses an edited list of members, and tells a new one how to get a vote',
    simulated(
      async (sim) => {
        const [, follower] = await quietCluster(sim);
        const properties = { members: 'A,B,C,D' };
        await follower.close();
        const error = await rejection(join(sim, protocol.stack, follower.name, { properties }));
        expect(error.message).to.include("the cluster's voters are A,B,C");
        await (await join(sim, protocol.stack, 'D', { properties })).ready();
        await sim.sleep(6000);
        expect(warnings(sim)).to.include('Call addVoter');
      },
      { errors: /voters are A,B,C/ },
    ),
  );

  it(
    'refuses a process that claims the name of a voter that answers, which keeps its vote',
    simulated(
      async (sim) => {
        const [leader, voter] = await quietCluster(sim);
        const error = await rejection(join(sim, protocol.stack, voter.name, { host: 'impostor' }));
        expect([error.code, error.message.includes(`"${voter.name}"`)]).to.eql(['NAME_IN_USE', true]);
        expect(sim.logs.filter(({ message }) => message === 'Changing the voters')).to.have.length(2);
        sim.crash(leader);
        expect(await counterAt(voter).add(1)).to.equal(1);
      },
      { errors: /already named/ },
    ),
  );
});
