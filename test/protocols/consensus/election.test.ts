import { expect } from 'chai';
import {
  carries,
  consensusStack,
  contestedTerms,
  counterAt,
  describeOnBoth,
  favour,
  FIVE,
  increment,
  leadersByTerm,
  protocol,
  quietCluster,
} from '../../support/consensus.js';
import { leaderFirst, oneView, recorded, simulated } from '../../support/sim.js';

const termOf = (channel) => channel.status().term;

describeOnBoth('elections', () => {
  it(
    'replaces a killed leader within 0.3 s, and a hung one within 1.1 s',
    simulated(
      async (sim) => {
        const [first, ...rest] = await quietCluster(sim, protocol.stack, FIVE);
        sim.crash(first);
        await counterAt(rest[0]).add(1, { timeout: 300 });
        const [second, ...others] = await leaderFirst(sim, rest);
        sim.stall(second, 60_000);
        expect(await counterAt(others[0]).add(1, { timeout: 1100 })).to.equal(2);
      },
      { runs: 10 },
    ),
  );

  it(
    'is not disturbed by a member that was cut off, or that cannot hear the leader',
    simulated(async (sim) => {
      const [leader, follower, other] = await quietCluster(sim);
      const changes = recorded(other, 'leader');
      const term = termOf(leader);
      sim.isolate(follower);
      await sim.sleep(10_000);
      sim.heal();
      sim.partition([leader], [follower]);
      await sim.sleep(10_000);
      sim.heal();
      await leaderFirst(sim, [leader, follower, other]);
      expect([changes, termOf(follower)]).to.eql([[], term]);
    }),
  );

  it(
    'has a leader step down when it hears no majority',
    simulated(async (sim) => {
      const [leader] = await quietCluster(sim);
      const changes = recorded(leader, 'leader');
      sim.isolate(leader);
      await sim.sleep(1500);
      expect(changes).to.eql([undefined]);
      expect(leader.status()).to.include({ ready: false, leader: undefined });
    }),
  );

  it(
    'elects the only member that reaches a majority',
    simulated(async (sim) => {
      const channels = await quietCluster(sim, consensusStack({}, { TCP: { relay: false } }), FIVE);
      const hub = channels[2];
      sim.partition(...channels.filter((channel) => channel !== hub).map((channel) => [channel]));
      await sim.until(() => hub.status().role === 'leader', { timeout: 3000 });
      expect(await counterAt(channels[0]).add(1)).to.equal(1);
      const term = termOf(hub);
      await sim.sleep(15_000);
      sim.heal();
      await sim.sleep(15_000);
      expect((await leaderFirst(sim, channels)).map(termOf)).to.eql(Array(5).fill(term));
    }),
  );

  it(
    'keeps its leader through a split and a merge of the views',
    simulated(async (sim) => {
      const leaders = leadersByTerm(sim);
      const channels = await quietCluster(sim, protocol.stack, FIVE);
      const term = termOf(channels[0]);
      const old = [];
      const stop = sim.intercept(
        (packet) => carries(packet, 'heartbeat', 'candidacy') && void old.push(packet),
      );
      sim.partition(channels.slice(0, 3), channels.slice(3));
      await oneView(sim, channels.slice(3));
      stop();
      sim.heal();
      for (const packet of old) packet.deliver();
      await oneView(sim, channels);
      expect(await counterAt(channels[4]).add(1)).to.equal(1);
      expect(channels.map(termOf)).to.eql(Array(5).fill(term));
      expect(contestedTerms(leaders)).to.eql([]);
    }),
  );

  it(
    'elects another when the winner dies before it announces itself, with no help from the view',
    simulated(async (sim) => {
      const leaders = leadersByTerm(sim);
      const [first, ...rest] = await quietCluster(sim, protocol.stack, FIVE);
      sim.intercept((packet) => packet.header('GMS') !== undefined);
      const stop = sim.intercept((packet) => carries(packet, 'heartbeat', 'entries'));
      sim.crash(first);
      const winner = await sim.until(() =>
        rest.find((channel) => channel.status().role === 'leader' || channel.status().state === 'LEADING'),
      );
      sim.crash(winner, { silently: true });
      stop();
      const survivors = rest.filter((channel) => channel !== winner);
      await leaderFirst(sim, survivors, 2000);
      expect(await counterAt(survivors[0]).add(1)).to.equal(1);
      expect(contestedTerms(leaders)).to.eql([]);
    }),
  );

  it(
    'elects the member with the longest log, whatever the order of the restarts',
    simulated(async (sim) => {
      const [a, b, c, d, e] = await quietCluster(sim, protocol.stack, FIVE);
      await increment(a, 2);
      sim.crash(c);
      await increment(a, 2);
      sim.crash(e);
      await increment(a, 2);
      for (const channel of [a, b, d]) sim.crash(channel);
      const restarted = [await sim.restart(c), await sim.restart(d), await sim.restart(e)];
      const [leader] = await leaderFirst(sim, restarted);
      expect(leader.name).to.equal(d.name);
      expect(await counterAt(restarted[0]).get()).to.equal(6);
    }),
  );

  for (const candidate of ['current', 'lagging']) {
    it(
      `elects a leader when a member several terms behind returns, and the ${candidate} one asks first`,
      simulated(async (sim) => {
        const [first, second, lagging] = await quietCluster(sim);
        sim.isolate(lagging);
        let pair = [first, second];
        for (let election = 0; election < 3; election++) {
          pair = await leaderFirst(sim, [await sim.restart(pair[0]), pair[1]]);
        }
        const [leader, current] = pair;
        expect(termOf(lagging)).to.be.below(termOf(current) - 2);
        sim.heal();
        sim.isolate(leader);
        const stop = favour(sim, candidate === 'current' ? current : lagging);
        await sim.sleep(1500);
        stop();
        expect((await leaderFirst(sim, [current, lagging], 3000))[0]).to.equal(current);
      }),
    );
  }

  it(
    'elects a lone voter that takes seconds to store its vote',
    simulated(async (sim) => {
      const [old] = await sim.cluster(protocol.stack, ['A']);
      sim.disk(old).latencyMs = 1000;
      sim.crash(old);
      const member = await sim.restart(old);
      expect(await counterAt(member).add(1, { timeout: 120_000 })).to.equal(1);
    }),
  );

  it(
    'has a leader whose disk hangs give way',
    simulated(async (sim) => {
      const [leader, ...rest] = await quietCluster(sim);
      sim.disk(leader).holdSyncs();
      await increment(rest[0], 1);
      await leaderFirst(sim, rest, 4500);
      expect(await counterAt(rest[0]).add(1)).to.equal(2);
    }),
  );
});
