import { expect } from 'chai';
import { carries, counterAt, describeOnZab, FIVE, headerOf, quietCluster } from '../../support/consensus.js';
import { join, leaderFirst, rejection, simulated, tracked } from '../../support/sim.js';

describeOnZab('discovery', () => {
  it(
    'does not count a member that had already accepted the epoch',
    simulated(async (sim) => {
      const [leader, a, b] = await quietCluster(sim);
      const epoch = leader.status().term + 1;
      let promises = 0;
      const stop = sim.intercept((packet) => carries(packet, 'ackEpoch') && ++promises > 0);
      sim.crash(leader);
      await sim.until(() => promises > 0);
      // After a restart, A cannot know to whom it promised that epoch.
      sim.crash(a);
      stop();
      const answers = [];
      sim.intercept(
        (packet) =>
          void (
            carries(packet, 'ackEpoch') &&
            answers.push([headerOf(packet).from.term, headerOf(packet).isPromise])
          ),
      );
      await leaderFirst(sim, [b, await sim.restart(a)]);
      expect(answers[0]).to.eql([epoch, false]);
      expect(b.status().term).to.be.above(epoch);
    }),
  );

  it(
    "does not count the leader's own copy until it has stored the epoch",
    simulated(async (sim) => {
      const [leader, a, b] = await quietCluster(sim);
      let release;
      sim.intercept(
        (packet) => void (carries(packet, 'diff') && (release ??= sim.disk(b).holdSyncs(/ballot/))),
      );
      sim.crash(leader);
      const write = tracked(counterAt(a).add(1));
      await sim.sleep(500);
      expect([b.status().role, write.settled]).to.eql(['leader', false]);
      release();
      await sim.until(() => write.value === 1);
    }),
  );

  it(
    'gives way when the only majority that the winner reaches has a hung disk',
    simulated(async (sim) => {
      const [a, b, c, d, e] = await sim.cluster('zab', FIVE);
      await a.transferLeadership('C');
      await sim.sleep(500);
      sim.disk(a).holdSyncs();
      sim.partition([e], [d]);
      sim.crash(c);
      await sim.sleep(200);
      sim.partition([e], [c]);
      await sim.restart(c);
      expect(await counterAt(b).add(1, { timeout: 4000 })).to.equal(1);
    }),
  );

  it(
    "gives way after one timeout when the winner's own disk hangs, and says so",
    simulated(async (sim) => {
      const [a, b, , , e] = await sim.cluster('zab', FIVE);
      await a.transferLeadership('A');
      await sim.sleep(500);
      sim.disk(e).holdSyncs();
      sim.crash(a);
      expect(await counterAt(b).add(1, { timeout: 1000 })).to.equal(1);
      expect(sim.logs.map(({ message }) => message).join()).to.include("This member's disk has not stored");
    }),
  );

  it(
    'succeeds in the end on very slow disks',
    simulated(async (sim) => {
      const [leader, ...rest] = await quietCluster(sim);
      for (const channel of rest) sim.disk(channel).latencyMs = 1200;
      sim.crash(leader);
      expect(await counterAt(rest[0]).add(1, { timeout: 90_000 })).to.equal(1);
    }),
  );
});

describeOnZab('an observer', () => {
  it(
    'joins a new leader from further away than election_timeout',
    simulated(async (sim) => {
      const [leader] = await quietCluster(sim);
      const far = await join(sim, 'zab', 'D', { properties: { observers: 'D' } });
      await far.ready();
      sim.intercept(
        (packet) => [packet.from, packet.to].includes('D') && Boolean(sim.sleep(400).then(packet.deliver)),
      );
      await sim.sleep(2000);
      await leader.transferLeadership();
      await sim.sleep(500);
      expect(await counterAt(far).add(1, { timeout: 10_000 })).to.equal(1);
    }),
  );

  it(
    'gets no vote even if it alone lists itself, and loses one that it had',
    simulated(async (sim) => {
      const [, , voter] = await quietCluster(sim);
      const newcomer = await join(sim, 'zab', 'D', { properties: { observers: 'D' } });
      await newcomer.ready();
      expect((await rejection(newcomer.addVoter('D'))).code).to.equal('CHANGE_REFUSED');

      await voter.close();
      const members = [...'ABC'].filter((name) => name !== voter.name);
      const observer = await join(sim, 'zab', voter.name, { properties: { members, observers: voter.name } });
      await sim.until(() => observer.status().state === 'OBSERVING');
      expect(observer.status().voters).to.eql(members);
    }),
  );
});
