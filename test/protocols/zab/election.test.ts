import { expect } from 'chai';
import {
  carries,
  consensusStack,
  counterAt,
  describeOnZab,
  FIVE,
  headerOf,
  increment,
  quietCluster,
} from '../../support/consensus.js';
import { join, leaderFirst, recorded, rejection, simulated } from '../../support/sim.js';
import { statesOf, zxidOf } from '../../support/zab.js';

describeOnZab('fast leader election', () => {
  it(
    'picks the highest server id among equal histories, and a latecomer joins that leader',
    simulated(async (sim) => {
      const [first, ...rest] = await quietCluster(sim, 'zab', FIVE);
      expect([first.name, ...statesOf([first, ...rest])]).to.eql([
        'E',
        'LEADING',
        ...Array(4).fill('FOLLOWING'),
      ]);
      sim.crash(first);
      const [second] = await leaderFirst(sim, rest);
      const { term } = second.status();
      const [leader] = await leaderFirst(sim, [...rest, await sim.restart(first)]);
      expect([second.name, leader.name, leader.status().term]).to.eql(['D', 'D', term]);
    }),
  );

  it(
    'takes server ids that are given',
    simulated(async (sim) => {
      const ids = { A: 7, B: 30, C: 2 };
      const started = Object.entries(ids).map(([name, id]) =>
        join(sim, consensusStack({ server_id: id }), name),
      );
      expect((await leaderFirst(sim, await Promise.all(started)))[0].name).to.equal('B');
    }),
  );

  it(
    'puts a later zxid before a higher id, and a later epoch before a longer log',
    simulated(async (sim) => {
      const [a, b, c] = await sim.cluster('zab');
      await sim.sleep(200);
      const deaf = new Set(['B']);
      const stop = sim.intercept((packet) => deaf.has(packet.to) && carries(packet, 'proposals'));
      await increment(c, 1);
      deaf.add('A');
      for (let count = 0; count < 20; count++) await sim.sleep(1, counterAt(c).add(100).catch(String));
      sim.crash(c);
      stop();
      expect((await leaderFirst(sim, [a, b]))[0]).to.equal(a);
      await sim.sleep(10);
      sim.crash(a);
      expect((await leaderFirst(sim, [b, await sim.restart(c)]))[0]).to.equal(b);
      expect(await counterAt(b).get()).to.equal(1);
    }),
  );

  it(
    'passes over the best history when too few can hear it',
    simulated(async (sim) => {
      const [a, b, c, d, e] = await sim.cluster('zab', FIVE);
      await sim.sleep(200);
      sim.partition([e], [a, b, c]);
      await counterAt(e).add(1, { timeout: 50 }).catch(String);
      sim.crash(e, { silently: true });
      sim.partition([d], [a, b]);
      expect(zxidOf(d) > zxidOf(c)).to.be.true;
      const [leader] = await leaderFirst(sim, [a, b, c, d], 2000);
      const changes = recorded(a, 'leader');
      await sim.sleep(10_000);
      expect([leader.name, changes]).to.eql(['C', []]);
    }),
  );

  it(
    'takes in a member that has promised a later epoch to a leader that never was',
    simulated(async (sim) => {
      const [a, b, c, d, e] = await sim.cluster('zab', FIVE);
      // D wins with A and B, but only A learns of the epoch that it picks.
      sim.partition([a, b, d], [c, e]);
      const stop = sim.intercept((packet) => packet.to === 'B' && carries(packet, 'leaderInfo'));
      await sim.until(() => a.status().term === 2);
      await sim.restart(d);
      await sim.until(() => a.status().term >= 3);
      sim.crash(d);
      sim.heal();
      sim.isolate(a);
      stop();
      const [leader] = await leaderFirst(sim, [b, c, e]);
      expect(leader.status().term).to.be.below(a.status().term);
      sim.heal();
      expect(await counterAt(a).add(1, { timeout: 2000 })).to.equal(1);
    }),
  );

  it(
    'gives no epoch to a winner that a majority is ahead of',
    simulated(async (sim) => {
      const [leader, stale, other] = await quietCluster(sim);
      const orders = [];
      const stop = sim.intercept((packet) => carries(packet, 'timeoutNow') && orders.push(packet) > 0);
      await rejection(leader.transferLeadership(stale.name, { timeout: 200 }));
      await sim.sleep(1000);
      stop();
      const mute = sim.intercept((packet) => packet.to === stale.name && carries(packet, 'proposals'));
      await increment(leader, 1);
      const epochs = [];
      sim.intercept((packet) => {
        if (packet.from === stale.name && headerOf(packet)?.hasEpoch) epochs.push(headerOf(packet).from.term);
      });
      orders[0].deliver();
      await sim.until(() => stale.status().state === 'LEADING');
      mute();
      await sim.sleep(300);
      expect(epochs).to.eql([]);
      expect(await counterAt(other).get()).to.equal(1);
    }),
  );
});

describeOnZab('observers', () => {
  const observed = (sim) => sim.cluster('zab', FIVE, { properties: { members: 'A,B,C', observers: 'D,E' } });

  it(
    'serve reads and writes, but get only what is committed',
    simulated(async (sim) => {
      const [a, b, c, d, e] = await observed(sim);
      expect([statesOf([d, e]), d.status().role]).to.eql([['OBSERVING', 'OBSERVING'], 'learner']);
      expect([await counterAt(d).add(1), await counterAt(e).get()]).to.eql([1, 1]);
      await sim.sleep(10);
      const releases = [a, b].map((channel) => sim.disk(channel).holdSyncs());
      const before = zxidOf(d);
      const write = counterAt(c).add(1);
      await sim.sleep(300);
      expect([zxidOf(a) - before, zxidOf(d) - before]).to.eql([1n, 0n]);
      for (const release of releases) release();
      expect([await write, await counterAt(d).get()]).to.eql([2, 2]);
    }),
  );

  it(
    'hold no write up, however slow they are',
    simulated(async (sim) => {
      const [a, , c, d, e] = await observed(sim);
      sim.crash(a);
      sim.disk(d).holdSyncs();
      sim.stall(e, 60_000);
      const start = sim.now;
      await increment(c, 20);
      expect(sim.now - start).to.be.below(100);
    }),
  );

  it(
    'never vote, and cannot be made voters',
    simulated(async (sim) => {
      const [a, b, c, d, e] = await observed(sim);
      expect((await rejection(a.addVoter('D'))).message).to.include('listed in "observers"');
      sim.crash(b);
      sim.crash(c);
      await sim.sleep(5000);
      expect(statesOf([a, d, e])).to.eql(['LOOKING', 'LOOKING', 'LOOKING']);
      await leaderFirst(sim, [a, await sim.restart(b), d, e]);
      const both = sim.open('zab', { name: 'A', properties: { observers: 'C' } });
      expect((await rejection(both)).message).to.include('C is also in "members"');
    }),
  );
});
