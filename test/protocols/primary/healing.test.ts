import { once } from 'node:events';
import { expect } from 'chai';
import { Counter, Lock, ReplicatedMap } from '../../../lib/index.js';
import { spreadOverHosts } from '../../../protocols/primary/placement.js';
import { GIVE_UP_MS } from '../../../protocols/reliable/link-lane.js';
import { carries, counterAt, increment } from '../../support/consensus.js';
import { start, tokenAt, voterCount } from '../../support/elastic.js';
import {
  byAge,
  join,
  leaderFirst,
  logged,
  recorded,
  rejection,
  simulated,
  tracked,
} from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';

const refusesWrites = async (channel, timeout = 20_000) =>
  expect((await rejection(new Counter(channel, 'other').add(1, { timeout }))).code).to.be.oneOf([
    'TIMEOUT',
    'OUTCOME_UNKNOWN',
  ]);

/** Each member on a host of its own, at a fixed port. */
const lan = (sim, names) => ({
  bind_addr: 'site_local',
  bind_port: 7800,
  port_range: 0,
  allow_insecure: true,
  min_members: 1,
  hosts: [...names].map((name) => `${sim.ipOf(name)}:7800`),
});

describe('an elastic group on one host', () => {
  for (const [size, dead] of [
    [2, 1],
    [4, 2],
  ]) {
    for (const role of ['with', 'without']) {
      it(
        `loses nothing, and says nothing, when ${dead} of ${size} crash ${role} the leader`,
        simulated(
          async (sim) => {
            const channels = await leaderFirst(sim, await start(sim, 'ABCD'.slice(0, size)));
            if (role === 'without') channels.reverse();
            const [survivor, { clusterId }] = [channels.at(-1), channels[0].status()];
            const recoveries = recorded(survivor, 'recovered');
            await increment(channels[0], 7);
            for (const channel of channels.slice(0, dead)) sim.crash(channel);
            expect(await counterAt(survivor).add(1, { timeout: 600 })).to.equal(8);
            await sim.until(() => voterCount(survivor) === size - dead, { timeout: 500 });
            expect([recoveries, survivor.status().clusterId]).to.eql([[], clusterId]);
          },
          { runs: 2 },
        ),
      );
    }
  }

  it(
    'goes on from a learner when all voters crash, tells every member, and hands out higher tokens',
    simulated(async (sim) => {
      const channels = await start(sim, 'ABCDEFG');
      const learners = channels.filter((channel) => channel.status().role === 'learner');
      const voters = channels.filter((channel) => !learners.includes(channel));
      await increment(learners[0], 7);
      const token = await tokenAt(voters[0]);
      const recoveries = learners.map((channel) => recorded(channel, 'recovered'));
      for (const channel of voters) sim.crash(channel);
      expect(await counterAt(learners[1]).add(1, { timeout: 2000 })).to.equal(8);
      expect((await tokenAt(learners[0])) > token).to.be.true;
      expect(recoveries.map(({ length }) => length)).to.eql([1, 1]);
      expect(logged(sim)).to.include(
        `after ${new Date(recoveries[0][0].keptUntil).toISOString()} may be lost`,
      );
      await sim.sleep(1000);
      const later = await sim.open('elastic', { name: 'H' });
      sim.stepWallClock(later, -60_000);
      const old = recorded(later, 'recovered');
      await later.connect();
      expect([await counterAt(later).get(), old]).to.eql([8, []]);
    }),
  );

  for (const hasReplayed of [true, false]) {
    it(
      `reads, and reports no old recovery, at a newcomer that joins by ${hasReplayed ? 'a second' : 'its first'} snapshot`,
      simulated(async (sim) => {
        const stack = stackWith('elastic', { RAFT: { max_log_size: 2000 } });
        const channels = [];
        for (const name of 'ABCDEF') {
          channels.push(await join(sim, stack, name));
          await channels.at(-1).ready();
        }
        await sim.sleep(1000);
        const leader = channels.find((channel) => channel.status().role === 'learner');
        const recoveries = recorded(leader, 'recovered');
        for (const channel of channels) if (channel !== leader) sim.crash(channel);
        // Leaves the log with no entry after its snapshot.
        const writeUntilSnapshot = async () => {
          do {
            await increment(leader, 1);
            await sim.sleep(5);
          } while (leader.status().snapshotIndex < leader.status().appliedIndex);
        };
        await increment(leader, 1);
        expect(recoveries).to.have.length(1);
        await sim.sleep(10_000);
        await writeUntilSnapshot();

        const newcomer = await sim.open(stack, { name: 'H', properties: { learner: true } });
        const told = recorded(newcomer, 'recovered');
        // No entry arrives, so the newcomer can only find its registration in a snapshot.
        const release = sim.intercept((packet) => {
          if (packet.to !== 'H' || !packet.header('RAFT') || carries(packet, 'heartbeat')) return false;
          return !hasReplayed || (carries(packet, 'entries') && newcomer.status().snapshotIndex > 0);
        });
        await newcomer.connect();
        await sim.sleep(1000);
        expect(newcomer.status().appliedIndex > 0).to.equal(hasReplayed);
        // The link gives up, and so never repeats the entries that it has lost.
        await sim.sleep(GIVE_UP_MS + 2000);
        await writeUntilSnapshot();
        release();
        const count = await counterAt(leader).get();
        expect([await counterAt(newcomer).get({ timeout: 8000 }), told]).to.eql([count, []]);
      }),
    );
  }

  it(
    'keeps a write that only one survivor holds, and the lock of another',
    simulated(async (sim) => {
      const [leader, ...rest] = await leaderFirst(sim, await start(sim, 'ABCDE'));
      // The one that lags is the older, and so the coordinator.
      const [a, b, lagger, holder] = byAge([leader, ...rest]).filter((one) => one !== leader);
      const held = tracked(new Lock(lagger, 'l').run(({ signal }) => once(signal, 'abort')));
      await sim.sleep(100);
      sim.intercept((packet) => packet.from === leader.name && packet.to === lagger.name);
      await increment(holder, 7);
      for (const channel of [leader, a, b]) sim.crash(channel);
      expect(await counterAt(lagger).add(1, { timeout: 2000 })).to.equal(8);
      await sim.sleep(15_000);
      expect([held.settled, (await new Lock(holder, 'l').tryRun(() => 1)).acquired]).to.eql([false, false]);
    }),
  );

  it(
    'takes neither a frozen member nor one that is cut off for dead',
    simulated(
      async (sim) => {
        const [a, b] = await start(sim, 'AB');
        sim.stall(a, 21_000);
        await refusesWrites(b);
        await counterAt(a).get();
        sim.partition([a], [b]);
        await Promise.all([refusesWrites(a), refusesWrites(b)]);
      },
      { runs: 1 },
    ),
  );

  it(
    'does not take a refusal for a death while the port is bound, as by a paused process with a full backlog',
    simulated(
      async (sim) => {
        const [paused, a, b] = await start(sim, 'ABC');
        sim.stall(paused, 30_000);
        sim.mapPort(`127.0.0.1:${paused.status().self.address.port}`, '127.0.0.1:1');
        sim.crash(a);
        await refusesWrites(b, 25_000);
        expect(logged(sim)).to.include('A may be frozen');
      },
      { runs: 1 },
    ),
  );

  it(
    'does not go on from a member that slept while all voters that it knew were replaced',
    simulated(
      async (sim) => {
        const [sleeper, ...old] = await start(sim, 'ABC');
        sim.isolate(sleeper);
        sim.partition([sleeper], ['D', 'E', 'F']);
        await sim.sleep(8000);
        const fresh = await start(sim, 'DEF');
        for (const channel of old) sim.crash(channel);
        await increment(fresh[0], 7);
        sim.heal();
        sim.partition([sleeper], fresh);
        await refusesWrites(sleeper);
        sim.heal();
        await sleeper.ready();
        expect(await counterAt(sleeper).get()).to.equal(7);
        expect(logged(sim)).not.to.include('may be lost');
      },
      { runs: 2 },
    ),
  );

  it(
    'gives a third member no vote unknown to one of two, which may then go on alone',
    simulated(
      async (sim) => {
        const [leader, follower] = await leaderFirst(sim, await start(sim, 'AB'));
        sim.stall(follower, 12_000);
        const newcomer = await sim.open('elastic', { name: 'C' });
        void newcomer.connect();
        await refusesWrites(leader, 10_000);
        expect(voterCount(leader)).to.equal(2);
      },
      { runs: 1 },
    ),
  );

  it(
    'does not go on from a member that slept, and that those who serve now cannot know of',
    simulated(
      async (sim) => {
        const seeds = { hosts: '127.0.0.1:7800,127.0.0.1:7801' };
        const old = await start(sim, 'AB', seeds);
        const [sleeper] = await start(sim, 'C', seeds);
        sim.stall(sleeper, 18_000);
        await sim.sleep(14_000);
        const fresh = await start(sim, 'DEF', seeds);
        await Promise.all(old.map((channel) => channel.close()));
        await increment(fresh[0], 7);
        await refusesWrites(sleeper, 30_000);
        expect(logged(sim)).to.include('no survivor has a listed address');
        await start(sim, 'G', seeds);
        expect(await counterAt(sleeper).get()).to.equal(7);
      },
      { runs: 1 },
    ),
  );

  it(
    'recovers with a list of hosts although the survivor is busy',
    simulated(async (sim) => {
      const [survivor, ...others] = await sim.cluster('elastic');
      for (const channel of others) sim.crash(channel);
      const write = tracked(counterAt(survivor).add(1));
      for (let step = 0; step < 2; step++) await (sim.stall(survivor, 1200), sim.sleep(2500));
      expect(write.value).to.equal(1);
    }),
  );

  it(
    'knows a voter for dead when a member with another secret has its port',
    simulated(async (sim) => {
      const [[a], [b]] = [await start(sim, 'A'), await start(sim, 'B')];
      sim.stall(b, 500);
      sim.crash(a);
      const other = await sim.open('tcp', {
        name: 'X',
        properties: { secret: 'the secret of another project' },
      });
      await other.connect('other');
      expect(await counterAt(b).add(1, { timeout: 2000 })).to.equal(1);
    }),
  );

  it(
    'tells a newcomer when all who held the state die before it has any',
    simulated(async (sim) => {
      const old = await start(sim, 'AB');
      sim.intercept((packet) => packet.to === 'C' && packet.header('RAFT')?.type === 'append');
      const newcomer = await join(sim, 'elastic', 'C');
      const recoveries = recorded(newcomer, 'recovered');
      await sim.until(() => newcomer.status().leader);
      for (const channel of old) sim.crash(channel);
      expect([await counterAt(newcomer).get(), recoveries]).to.eql([0, [{ keptUntil: 0 }]]);
      expect(logged(sim)).to.include('All earlier writes may be lost');
    }),
  );

  it(
    'goes on after a close that a stall outlasts, even if it is told to wait for crashed voters',
    simulated(async (sim) => {
      const [stays, leaving] = await start(sim, 'AB', { on_quorum_loss: 'wait' });
      sim.stall(stays, 12_000);
      await leaving.close();
      expect(await counterAt(stays).add(1)).to.equal(1);
    }),
  );

  it(
    'has learners that never vote, and whose state outlives all voters',
    simulated(async (sim) => {
      const learner = await join(sim, 'elastic', 'L', { properties: { learner: true } });
      await refusesWrites(learner, 5000);
      expect(learner.status().whyNotReady).to.include('Every member is a learner');
      const [a] = await start(sim, 'A');
      await increment(learner, 7);
      await sim.sleep(2000);
      expect(a.status().voters).to.eql(['A']);
      sim.crash(a);
      await refusesWrites(learner, 5000);
      const [b] = await start(sim, 'B');
      await sim.until(() => b.status().voters.join() === 'B', { timeout: 1000 });
      expect([await counterAt(b).get(), learner.status().role]).to.eql([7, 'learner']);
    }),
  );
});

describe('an elastic group across hosts', () => {
  it(
    'takes no refusal for a death, but a new member at the same address',
    simulated(async (sim) => {
      const [a, b] = await start(sim, 'AB', lan(sim, 'AB'));
      await increment(a, 7);
      sim.crash(a);
      expect((await rejection(counterAt(b).get({ timeout: 20_000 }))).code).to.equal('TIMEOUT');
      expect(logged(sim)).to.include('A may be frozen or cut off');
      expect(await counterAt(await sim.restart(a)).add(1, { timeout: 2000 })).to.equal(8);
    }),
  );

  it(
    'recovers from the loss of a majority once that has restarted, and any lock has run out',
    simulated(async (sim) => {
      const [a, b, c] = await start(sim, 'ABC', lan(sim, 'ABC'));
      await increment(c, 7);
      for (const channel of [a, b]) sim.crash(channel, { silently: true });
      const before = sim.now;
      await Promise.all([sim.restart(a), sim.restart(b)]);
      expect(await counterAt(c).add(1)).to.equal(8);
      expect(sim.now - before).to.be.within(10_000, 14_000);
    }),
  );

  it(
    'does not recover while a listed host refuses, since its firewall may hide a group',
    simulated(
      async (sim) => {
        const [a, b, c] = await start(sim, 'ABC', lan(sim, 'ABCD'));
        for (const channel of [a, b]) sim.crash(channel);
        await Promise.all([sim.restart(a), sim.restart(b)]);
        await refusesWrites(c);
        expect(logged(sim)).to.include(`behind the refusal from ${sim.ipOf('D')}:7800`);
      },
      { runs: 1 },
    ),
  );

  for (const names of ['AB', 'ABC']) {
    it(
      `is not stranded when all but one of ${names.length} close during a stall that outlasts the close`,
      simulated(
        async (sim) => {
          const [stays, ...leaving] = await start(sim, names, lan(sim, names));
          await increment(stays, 7);
          sim.stall(stays, 30_000);
          await sim.sleep(sim.random.pick([0, 15_000]));
          await Promise.all(leaving.map((channel) => channel.close()));
          await sim.until(() => !sim.isStalled(stays));
          expect(await counterAt(stays).add(1)).to.equal(8);
        },
        { runs: 4 },
      ),
    );
  }

  it(
    'outlasts the loss of the host that has the most members',
    simulated(
      async (sim) => {
        const host = { A: 1, B: 1, C: 1, D: 1, E: 2, F: 3 };
        const channels = [];
        for (const [place, name] of Object.keys(host).entries()) {
          const outer = { external_addr: `10.9.0.${host[name]}`, external_port: 7800 + place };
          sim.mapPort(`${outer.external_addr}:${outer.external_port}`, `${sim.ipOf(name)}:7800`);
          channels.push(...(await start(sim, name, { ...lan(sim, ''), ...outer, hosts: '10.9.0.1:7800' })));
        }
        await sim.until(() => channels[5].status().voters.join() === 'A,E,F', { timeout: 1000 });
        for (const channel of channels.slice(0, 4)) sim.crash(channel, { silently: true });
        expect(await counterAt(channels[5]).add(1, { timeout: 2000 })).to.equal(1);
      },
      { runs: 1 },
    ),
  );

  it('chooses as many voters as leave a majority after the loss of any host', () => {
    const chosen = (hosts) =>
      spreadOverHosts(
        [...hosts].map((host) => ({ address: { host } })),
        5,
      )
        .map(({ address }) => address.host)
        .join('');
    expect(['aaaaaa', 'aaaabb', 'aaaabc', 'aaaabbc', 'aabcd', 'abcdef'].map(chosen)).to.eql([
      'aaaaa',
      'ababa',
      'abc',
      'abcab',
      'abcda',
      'abcde',
    ]);
  });
});

describe("a member's session", () => {
  for (const stack of ['elastic', 'raft', 'zab']) {
    for (const role of ['leader', 'follower']) {
      it(
        `ends at once on ${stack} when a ${role} crashes, with its locks and entries`,
        simulated(
          async (sim) => {
            const channels = await leaderFirst(sim, await sim.cluster(stack));
            const [holder, waiter] = role === 'leader' ? channels : channels.slice(1);
            await new ReplicatedMap(holder, 'm').set('k', 1, { ephemeral: true });
            void rejection(new Lock(holder, 'l').run(({ signal }) => once(signal, 'abort')));
            await sim.sleep(100);
            sim.crash(holder);
            await new Lock(waiter, 'l').run(() => 1, { timeout: 400 });
            expect(await new ReplicatedMap(waiter, 'm').size()).to.equal(0);
          },
          { runs: 2 },
        ),
      );
    }
  }

  it(
    'lasts while work under its lock goes on in a process whose channel has closed',
    simulated(async (sim) => {
      const [waiter, holder] = await start(sim, 'AB');
      const work = rejection(new Lock(holder, 'l').run(() => sim.sleep(5000)));
      await sim.sleep(100);
      await holder.close({ graceful: false });
      const next = tracked(tokenAt(waiter));
      await work;
      expect([next.settled, sim.handles(holder)]).to.eql([false, 0]);
      await sim.until(() => next.value, { timeout: 7000 });
    }),
  );

  it(
    'is announced when it begins, when it ends, and when the next begins',
    simulated(async (sim) => {
      await start(sim, 'AB');
      const channel = await sim.open('elastic', { name: 'C' });
      const sessions = recorded(channel, 'session');
      await channel.connect();
      await channel.ready();
      sim.stall(channel, 12_000);
      await sim.sleep(15_000);
      await channel.close();
      expect(sessions.map((session) => typeof session)).to.eql(['number', 'undefined', 'number']);
      expect(sessions[2]).to.be.above(sessions[0]);
    }),
  );

  it(
    'keeps its lock through handlers that block for 1.8 s, back to back',
    simulated(
      async (sim) => {
        const [, holder] = await leaderFirst(sim, await sim.cluster('raft'));
        const steps = await new Lock(holder, 'l').run(async () => {
          let step = 0;
          for (; step < 20; step++) await (sim.stall(holder, 1800), sim.sleep(1820));
          return step;
        });
        expect(steps).to.equal(20);
      },
      { runs: 1 },
    ),
  );

  it(
    'times out by the clock at a lone leader that is as busy',
    simulated(
      async (sim) => {
        const [leader] = await start(sim, 'A');
        const [holder] = await start(sim, 'B', { learner: true });
        void rejection(new Lock(holder, 'l').run(({ signal }) => once(signal, 'abort')));
        await sim.sleep(100);
        sim.crash(holder, { silently: true });
        const waiter = tracked(tokenAt(leader));
        for (let step = 0; step < 9; step++) await (sim.stall(leader, 1800), sim.sleep(1820));
        expect(waiter.value).to.be.a('bigint');
      },
      { runs: 1 },
    ),
  );
});
