import { once } from 'node:events';
import { expect } from 'chai';
import { Lock, ReplicatedMap } from '../../../lib/index.js';
import { counterAt, increment } from '../../support/consensus.js';
import { start, tokenAt, voterCount } from '../../support/elastic.js';
import { join, leaderFirst, logged, oneView, recorded, rejection, simulated } from '../../support/sim.js';

const clustersAmong = (channels) => new Set(channels.map((channel) => channel.status().clusterId)).size;

describe('an elastic group', () => {
  it(
    'is one group, with one state, however close together its workers start',
    simulated(
      async (sim) => {
        const spreadMs = sim.random.pick([0, 1, 5, 30]);
        sim.network.delayMs = sim.random.pick([
          [0.1, 0.5],
          [0.1, 10],
        ]);
        const values = await Promise.all(
          [...'ABCDEFGHIJKL'].map(async (name) => {
            await sim.sleep(sim.random.fraction() * spreadMs);
            // A worker may be held up just after it has taken its port.
            if (sim.random.chance(0.15)) void sim.sleep(0.02).then(() => sim.stall(name, 800));
            return counterAt(await join(sim, 'elastic', name)).add(1);
          }),
        );
        expect(values.toSorted((a, b) => a - b)).to.eql(values.map((_, place) => place + 1));
      },
      { runs: 15 },
    ),
  );

  it(
    'goes from 3 to 7 to 2 with its state, five leaving at once',
    simulated(
      async (sim) => {
        const first = await start(sim, 'ABC');
        await increment(first[0], 5);
        const all = [...first, ...(await start(sim, 'DEFG'))];
        await sim.sleep(300);
        expect(all.map((channel) => channel.status().role === 'learner').filter(Boolean)).to.have.length(2);

        // At random, but in some runs all that stay are learners.
        const order = sim.random.chance(0.5)
          ? all.toSorted(() => sim.random.fraction() - 0.5)
          : all.toSorted((a, b) => (b.status().role === 'learner') - (a.status().role === 'learner'));
        const [staying, leaving] = [order.slice(0, 2), order.slice(2)];
        const before = sim.now;
        await Promise.all([...leaving.map((channel) => channel.close()), increment(staying[0], 20)]);
        expect(sim.now - before).to.be.below(1500);
        expect(await counterAt(staying[1]).add(1, { timeout: 100 })).to.equal(26);
        expect(staying[1].status().voters).to.have.members(staying.map(({ name }) => name));
      },
      { runs: 12 },
    ),
  );

  it(
    'closes all at once without waiting, and then starts afresh with higher tokens',
    simulated(
      async (sim) => {
        const channels = await start(sim, 'ABCDEFG');
        await increment(channels[0], 1);
        const token = await tokenAt(channels[0]);
        const before = sim.now;
        await Promise.all(channels.map((channel) => channel.close()));
        expect(sim.now - before).to.be.below(2500);
        expect(channels.map((channel) => sim.handles(channel))).to.eql(Array(7).fill(0));
        const [next] = await start(sim, 'H');
        expect([await counterAt(next).get(), (await tokenAt(next)) > token]).to.eql([0, true]);
      },
      { runs: 6 },
    ),
  );

  it(
    'replaces voters that fall silent, and removes them down to three but no further',
    simulated(async (sim) => {
      let alive = await start(sim, 'ABCDEF');
      await increment(alive[0], 1);
      const counts = [];
      while (alive.length > 2) {
        const [leader, ...rest] = await leaderFirst(sim, alive);
        sim.crash(leader, { silently: true });
        alive = rest;
        await sim.sleep(8000);
        counts.push(voterCount(alive[0]));
      }
      expect(counts).to.eql([5, 4, 3, 3]);
      await alive[0].close();
      expect([await counterAt(alive[1]).add(1), voterCount(alive[1])]).to.eql([2, 1]);
    }),
  );

  it(
    'takes a restarted process as a new member, which has the state before it is ready',
    simulated(async (sim) => {
      const [a, b] = await start(sim, 'ABC');
      await new ReplicatedMap(a, 'm').set('k', 1);
      const back = await sim.restart(b);
      await back.ready();
      expect(new ReplicatedMap(back, 'm').peek('k')).to.equal(1);
      sim.crash(a);
      expect(await counterAt(back).add(1)).to.equal(1);
    }),
  );

  it(
    'updates only on the primary side of a split, even when the other may reset',
    simulated(async (sim) => {
      const channels = await start(sim, 'ABCDE', { on_quorum_loss: 'reset' });
      const resets = channels.map((channel) => recorded(channel, 'reset'));
      const [leader, ...rest] = await leaderFirst(sim, channels);
      sim.partition([leader, rest[0]], rest.slice(1));
      await sim.sleep(40_000);
      expect((await rejection(counterAt(leader).add(100, { timeout: 1000 }))).code).to.equal('TIMEOUT');
      expect([await counterAt(rest[1]).add(1), voterCount(rest[1])]).to.eql([1, 3]);
      sim.heal();
      await sim.until(() => channels.every((channel) => voterCount(channel) === 5 && channel.status().ready));
      expect([await counterAt(leader).get(), resets.flat()]).to.eql([1, []]);
    }),
  );

  it(
    'refuses updates after losing its majority, until it is forced, if told to wait',
    simulated(async (sim) => {
      const properties = { on_quorum_loss: 'wait' };
      const channels = await start(sim, 'ABCDE', properties);
      await increment(channels[0], 3);
      const token = await tokenAt(channels[0]);
      await sim.sleep(10);
      for (const channel of channels.splice(0, 3)) sim.crash(channel);
      const newcomer = await join(sim, 'elastic', 'F', { properties });
      expect((await rejection(counterAt(newcomer).add(1))).code).to.equal('TIMEOUT');
      expect(logged(sim)).to.include('forceQuorum');
      await channels[1].forceQuorum({ acceptDataLoss: true });
      expect([await counterAt(newcomer).add(1), (await tokenAt(channels[0])) > token]).to.eql([4, true]);
      await sim.until(() => voterCount(newcomer) === 3);
    }),
  );

  it(
    'starts again empty after losing its majority, if told to, once no lock can be held',
    simulated(async (sim) => {
      const channels = await start(sim, 'ABCDE', { on_quorum_loss: 'reset' });
      const [survivor, other] = channels.splice(3);
      const flags = new ReplicatedMap(survivor, 'm');
      await flags.set('k', 1);
      const [resets, changes] = [recorded(survivor, 'reset'), recorded(flags, 'change')];
      let old;
      const held = rejection(
        new Lock(other, 'l').run(
          (grant) => new Promise((resolve) => (old = grant).signal.addEventListener('abort', resolve)),
        ),
      );
      await sim.sleep(100);
      sim.stepWallClock(survivor, -3_600_000);
      sim.stepWallClock(other, -3_600_000);
      for (const channel of channels) sim.crash(channel);

      // The survivors take up to 2 s to give the leader up, and reset_after counts from then.
      await sim.sleep(10_000);
      expect(resets).to.eql([]);
      await sim.until(() => resets.length === 1 && survivor.status().ready, { timeout: 2500 });
      expect([(await held).code, (await tokenAt(survivor)) > old.token]).to.eql(['LOCK_LOST', true]);
      expect([await flags.size(), changes]).to.eql([0, [{ key: 'k', value: undefined, previous: 1 }]]);
      expect([await counterAt(other).add(1), clustersAmong([survivor, other])]).to.eql([1, 1]);
    }),
  );

  describe('beyond loopback', () => {
    const lan = (sim, more) => ({
      bind_addr: 'site_local',
      allow_insecure: true,
      hosts: [...'ABC'].map((name) => `${sim.ipOf(name)}:7800`),
      ...more,
    });

    it(
      'must be given min_members',
      simulated(
        async (sim) => {
          expect((await rejection(join(sim, 'elastic', 'A', { properties: lan(sim) }))).message).to.include(
            'set min_members',
          );
        },
        { runs: 1, errors: /min_members/ },
      ),
    );

    it(
      'is founded only when that many are present',
      simulated(async (sim) => {
        const properties = lan(sim, { min_members: 2 });
        const a = await join(sim, 'elastic', 'A', { properties });
        expect((await rejection(a.ready({ timeout: 6000 }))).code).to.equal('TIMEOUT');
        expect(logged(sim)).to.include('1 of min_members=2');
        await leaderFirst(sim, [a, await join(sim, 'elastic', 'B', { properties })], 500);
      }),
    );

    it(
      'is not founded by a view while a listed address is silent, and may hold the state',
      simulated(async (sim) => {
        const properties = lan(sim, { min_members: 1 });
        const [a] = await start(sim, 'A', properties);
        await counterAt(a).set(7);
        sim.partition(['A'], ['B', 'C']);
        const others = await Promise.all([...'BC'].map((name) => join(sim, 'elastic', name, { properties })));
        await oneView(sim, others);
        expect((await rejection(others[0].ready({ timeout: 20_000 }))).code).to.equal('TIMEOUT');
        expect(logged(sim)).to.include(`neither an answer nor a refusal from ${sim.ipOf('A')}:7800`);
        sim.heal();
        expect(await counterAt(others[0]).get()).to.equal(7);
      }),
    );

    it(
      'is not founded while its name does not resolve, unless it is told to',
      simulated(async (sim) => {
        const a = await join(sim, 'elastic', 'A', {
          properties: lan(sim, { min_members: 1, hosts: 'pods:7800' }),
        });
        expect((await rejection(a.ready({ timeout: 20_000 }))).code).to.equal('TIMEOUT');
        expect(a.status().whyNotReady).to.match(/from the name pods\..*quorate members found/);
        await a.foundCluster();
        expect(await counterAt(a).add(1)).to.equal(1);
      }),
    );

    it(
      'is not founded again by its one listed member, whom the others still call',
      simulated(
        async (sim) => {
          const properties = lan(sim, { min_members: 1, hosts: `${sim.ipOf('A')}:7800` });
          const [a] = await start(sim, 'ABC', properties);
          await counterAt(a).set(7);
          sim.crash(a, { silently: true });
          await sim.sleep(sim.random.fraction() * 20_000);
          expect(await counterAt(await sim.restart(a)).get()).to.equal(7);
        },
        { runs: 6 },
      ),
    );

    /** Two groups of one member each, that discovery hides from each other until `introduce`. */
    async function rivals(sim, on_quorum_loss) {
      const found = async (name) => {
        sim.dns.set(`${name}.pods`, [sim.ipOf(name)]);
        return (
          await start(sim, name, lan(sim, { min_members: 1, hosts: `${name}.pods:7800`, on_quorum_loss }))
        )[0];
      };
      const older = await found('A');
      await counterAt(older).set(1);
      const introduce = () => sim.dns.set('B.pods', [sim.ipOf('A'), sim.ipOf('B')]);
      return { older, younger: await found('B'), introduce };
    }
    const meeting = (scenario) => simulated(scenario, { errors: /Two clusters named/ });

    for (const mode of ['wait', 'reset']) {
      it(
        `takes in an empty group that discovery had hidden, under ${mode}`,
        meeting(async (sim) => {
          const { older, younger, introduce } = await rivals(sim, mode);
          const resets = recorded(younger, 'reset');
          introduce();
          await sim.until(() => resets.length > 0, { timeout: 6000 });
          expect([await counterAt(younger).get(), clustersAmong([older, younger])]).to.eql([1, 1]);
        }),
      );
    }

    it(
      'stops a younger group, which loses its locks at once, says why and keeps its data',
      meeting(async (sim) => {
        const { older, younger, introduce } = await rivals(sim, 'wait');
        await counterAt(younger).set(2);
        let grant;
        const held = rejection(new Lock(younger, 'l').run((given) => once((grant = given).signal, 'abort')));
        await sim.until(() => grant);
        introduce();
        await sim.until(() => grant.signal.aborted, { timeout: 2500 });
        await sim.sleep(30_000);
        expect([(await held).code, (await rejection(counterAt(younger).get())).code]).to.eql([
          'LOCK_LOST',
          'RIVAL_CLUSTER',
        ]);
        expect(younger.status().whyNotReady).to.include('because it is older');
        expect([await counterAt(older).get(), (await tokenAt(older)) > grant.token]).to.eql([1, true]);

        const saved = await sim.open('local', { name: 'saved' });
        await saved.connect('copy', {
          restore: Buffer.concat(await younger.backup({ local: true }).toArray()),
        });
        expect(await counterAt(saved).get()).to.equal(2);
      }),
    );

    it(
      'takes in a younger group with data under reset, but only after reset_after',
      meeting(async (sim) => {
        const { younger, introduce } = await rivals(sim, 'reset');
        await counterAt(younger).set(2);
        introduce();
        await sim.until(() => !younger.status().ready);
        await sim.sleep(9900);
        expect(await counterAt(younger).get({ local: true })).to.equal(2);
        await younger.ready({ timeout: 5000 });
        expect(await counterAt(younger).get()).to.equal(1);
      }),
    );
  });

  it(
    'gives up an empty group for a backup that is restored too late',
    simulated(
      async (sim) => {
        const [old] = await start(sim, 'A');
        await counterAt(old).set(7);
        const restore = Buffer.concat(await old.backup().toArray());
        await old.close();
        const [early] = await start(sim, 'B');
        const late = await sim.open('elastic', { name: 'C' });
        await late.connect(undefined, { restore });
        expect([await counterAt(late).get(), await counterAt(early).get()]).to.eql([7, 7]);
      },
      { errors: /while this one is empty/ },
    ),
  );

  it(
    'is founded by no member that is set never to, unless it is told to',
    simulated(async (sim) => {
      const never = (name) => join(sim, 'elastic', name, { properties: { never_found: true } });
      const a = await never('A');
      expect((await rejection(a.ready({ timeout: 10_000 }))).code).to.equal('TIMEOUT');
      expect(a.status().whyNotReady).to.include('never to found');
      await a.foundCluster();
      await counterAt(a).set(7);
      expect(await counterAt(await never('B')).get()).to.equal(7);
    }),
  );

  it(
    'waits the whole of reset_after each time that it loses its majority',
    simulated(async (sim) => {
      const channels = [];
      for (const name of 'ABC') channels.push(...(await start(sim, name, { on_quorum_loss: 'reset' })));
      const survivor = channels.pop();
      sim.isolate(survivor);
      await oneView(sim, [survivor]);
      await sim.sleep(1000);
      sim.heal();
      await oneView(sim, [...channels, survivor]);
      await sim.sleep(20_000);
      const resets = recorded(survivor, 'reset');
      for (const channel of channels) sim.crash(channel);
      await sim.sleep(10_000);
      expect(resets).to.eql([]);
      await sim.until(() => resets.length === 1, { timeout: 3000 });
    }),
  );

  it(
    'is not stranded when all others close while one member is paused',
    simulated(async (sim) => {
      const [paused, ...leaving] = (await leaderFirst(sim, await start(sim, 'ABC'))).reverse();
      await increment(paused, 1);
      sim.stall(paused, 1000);
      await sim.sleep(450);
      await Promise.all(leaving.map((channel) => channel.close()));
      expect([await counterAt(paused).add(1), voterCount(paused)]).to.eql([2, 1]);
    }),
  );

  it(
    'is left in good order by a member whose work under a lock outlasts its close, and keeps that lock meanwhile',
    simulated(async (sim) => {
      const [staying, leaving] = await start(sim, 'AB');
      void rejection(new Lock(leaving, 'l').run(() => sim.sleep(15_000)));
      await sim.sleep(500);
      await leaving.close();
      expect([await counterAt(staying).add(1), voterCount(staying)]).to.eql([1, 1]);
      expect((await new Lock(staying, 'l').tryRun(() => 1)).acquired).to.be.false;
      await tokenAt(staying);
    }),
  );

  it(
    'drops no state of a living majority when a minority was forced by mistake',
    simulated(
      async (sim) => {
        const [leader, follower, forced] = await leaderFirst(sim, await start(sim, 'ABC'));
        sim.isolate(forced);
        await sim.sleep(8000);
        await increment(leader, 5);
        await forced.forceQuorum({ acceptDataLoss: true });
        sim.heal();
        await sim.sleep(30_000);
        expect(await counterAt(follower).get()).to.equal(5);
        expect(logged(sim)).to.include('has taken writes since the forced recovery');
      },
      { errors: /Two clusters named/ },
    ),
  );
});
