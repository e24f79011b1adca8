import { expect } from 'chai';
import { Lock } from '../../../lib/index.js';
import { carries, counterAt, describeOnBoth } from '../../support/consensus.js';
import { busiestRate, namesUpTo, startWithLearners } from '../../support/large-groups.js';
import { leaderFirst, recorded, simulated } from '../../support/sim.js';

const once = (scenario) => simulated(scenario, { runs: 1 });

/** With this heartbeat interval and this many learners, the pause is 600 ms. */
async function manyLearners(sim) {
  const cluster = await startWithLearners(sim, 21, { heartbeat_interval: 300, election_timeout: 900 });
  await sim.sleep(2500 + sim.random.fraction() * 1000);
  return cluster;
}

const leadersAt = (channels) => [...new Set(channels.map((channel) => channel.status().leader))];

describeOnBoth('a cluster with many learners', () => {
  it(
    'spaces out their heartbeats, and they keep leader and lock through losses',
    once(async (sim) => {
      const { leader, followers, learners } = await manyLearners(sim);
      const isHeartbeatTo = (channels) => (packet) =>
        carries(packet, 'heartbeat', 'entries') && channels.some(({ name }) => name === packet.to);
      const [toLearners, toFollower] = await Promise.all(
        [learners, followers.slice(1)].map((channels) => busiestRate(sim, isHeartbeatTo(channels))),
      );
      expect(toLearners).to.be.below(30);
      expect(toFollower).to.be.below(9);

      // Two heartbeats of every three are lost.
      let heartbeats = 0;
      sim.intercept(
        (packet) =>
          isHeartbeatTo([learners[0]])(packet) && carries(packet, 'heartbeat') && ++heartbeats % 3 !== 0,
      );
      await new Lock(learners[0], 'lock').run(async ({ signal }) => {
        for (const end = sim.now + 10_000; sim.now < end; await sim.sleep(50))
          expect(learners[0].status().leader).to.equal(leader.name);
        expect(signal.aborted).to.equal(false);
      });
    }),
  );

  for (const [how, fail] of Object.entries({
    dies: (sim, leader) => sim.crash(leader),
    hangs: (sim, leader) => sim.stall(leader, 60_000),
  }))
    it(
      `tells them of a new leader at once when the old one ${how}, although the voters need a relay`,
      once(async (sim) => {
        const { leader, followers, learners } = await manyLearners(sim);
        sim.partition([followers[0]], [followers[1]]);
        await sim.sleep(4000);
        const failedAt = sim.now;
        fail(sim, leader);
        const successor = await sim.until(() => followers.find((one) => one.status().role === 'leader'));
        await sim.until(() => leadersAt(learners).join() === successor.name, { timeout: 50 });
        expect(await counterAt(learners[0]).add(1)).to.equal(1);
        expect(sim.now - failedAt).to.be.below(3500);
      }),
    );

  it(
    'has them notice within the pause and the election timeout that they are cut off',
    once(async (sim) => {
      const { leader, learners } = await manyLearners(sim);
      sim.isolate(learners[0]);
      await sim.until(() => !learners[0].status().leader, { timeout: 600 + 900 + 300 });
      sim.heal();
      await sim.until(() => learners[0].status().leader === leader.name, { timeout: 600 });
    }),
  );

  it(
    'has them notice within the election timeout that the leader has stepped down',
    once(async (sim) => {
      const { leader, followers, learners } = await manyLearners(sim);
      for (const follower of followers) sim.stall(follower, 60_000);
      await sim.until(() => leader.status().role !== 'leader');
      await sim.until(() => learners.every((one) => !one.status().leader), { timeout: 900 + 310 });
    }),
  );
});

describe('a large elastic group', () => {
  const formed = async (sim) => {
    const channels = await leaderFirst(sim, await sim.cluster('elastic', namesUpTo(20)));
    await counterAt(channels[0]).add(1);
    await sim.sleep(2000);
    const { voters } = channels[0].status();
    return { channels, voters: channels.filter(({ name }) => voters.includes(name)) };
  };

  it(
    'is polled no more than a small one, and replaces a voter that dies',
    once(async (sim) => {
      const { channels, voters } = await formed(sim);
      expect(await busiestRate(sim, (packet) => packet.header('PRIMARY'))).to.be.at.most(10);
      sim.crash(voters[1]);
      await sim.sleep(500);
      expect(channels[0].status().voters).to.have.length(5).and.not.include(voters[1].name);
    }),
  );

  it(
    'recovers from the death of all its voters',
    once(async (sim) => {
      const { channels, voters } = await formed(sim);
      const survivor = channels.findLast((channel) => !voters.includes(channel));
      const resets = recorded(survivor, 'reset');
      for (const voter of voters) sim.crash(voter);
      expect(await counterAt(survivor).get({ timeout: 3000 })).to.equal(1);
      expect(resets).to.eql([]);
    }),
  );
});
