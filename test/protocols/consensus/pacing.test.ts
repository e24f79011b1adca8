import { expect } from 'chai';
import {
  carries,
  counterAt,
  describeOnBoth,
  FIVE,
  headerOf,
  protocol,
  quietCluster,
} from '../../support/consensus.js';
import { simulated } from '../../support/sim.js';

/** One call after another, for this long. Resolves to the time that each took. */
async function timedCalls(sim, channel, durationMs, pauseMs = 0) {
  const times = [];
  for (const end = sim.now + durationMs; sim.now < end;) {
    const began = sim.now;
    await counterAt(channel).add(1);
    times.push(sim.now - began);
    if (pauseMs > 0) await sim.sleep(pauseMs);
  }
  return times;
}

/** For each follower, how many messages with entries it gets for each call. */
async function messagesPerCall(sim, followers, load) {
  const counts = followers.map(() => 0);
  const stop = sim.intercept((packet) => {
    if (carries(packet, 'entries') && headerOf(packet).batches?.length > 0)
      counts[followers.findIndex(({ name }) => name === packet.to)]++;
  });
  const calls = (await load()).length;
  stop();
  return counts.map((count) => count / calls);
}

/** A leader that is busy, with one quick follower and one whose disk is slow. */
async function busyCluster(sim) {
  const [leader, quick, slow] = await quietCluster(sim);
  sim.network.delayMs = [0.1, 0.1];
  sim.disk(slow).latencyMs = 2;
  // Both followers have made a call by joining.
  await sim.sleep(1200);
  await timedCalls(sim, leader, 250);
  return { leader, quick, slow };
}

const twice = (scenario) => simulated(scenario, { runs: 2 });

describeOnBoth('a busy leader', () => {
  it(
    'sends fewer messages to the follower that commits do not need, and leaves it nothing short',
    twice(async (sim) => {
      const { leader, quick, slow } = await busyCluster(sim);
      const [toQuick, toSlow] = await messagesPerCall(sim, [quick, slow], () => timedCalls(sim, leader, 100));
      expect(toQuick).to.be.closeTo(1, 0.05);
      expect(toSlow).to.be.below(0.5);
      await sim.sleep(10);
      expect(slow.status().appliedIndex).to.equal(leader.status().appliedIndex);
    }),
  );

  it(
    'goes on within a few milliseconds when the follower that it needs stalls',
    twice(async (sim) => {
      const { leader, quick, slow } = await busyCluster(sim);
      sim.disk(slow).latencyMs = 0.2;
      sim.stall(quick, 1000);
      const [first, ...later] = await timedCalls(sim, leader, 50);
      expect(first).to.be.below(9);
      expect(Math.max(...later)).to.be.below(2);
    }),
  );

  it(
    'holds nothing back from a follower that makes calls, or once its load is light',
    twice(async (sim) => {
      const { leader, slow } = await busyCluster(sim);
      await counterAt(slow).get();
      const [afterCall] = await messagesPerCall(sim, [slow], () => timedCalls(sim, leader, 50));
      expect(afterCall).to.be.closeTo(1, 0.05);

      await sim.sleep(1200);
      const [whenLight] = await messagesPerCall(sim, [slow], () => timedCalls(sim, leader, 300, 2));
      expect(whenLight).to.be.closeTo(1, 0.05);
    }),
  );

  for (const end of ['close', 'crash'])
    it(
      `of five voters and a learner loses no call through changes of voters and its own ${end}`,
      twice(async (sim) => {
        const options = { properties: { members: FIVE.join() } };
        const [leader, caller, ...others] = await quietCluster(sim, protocol.stack, FIVE, options);
        const learner = await sim.open(protocol.stack, {
          name: 'F',
          properties: { ...options.properties, learner: true },
        });
        await learner.connect();
        await learner.ready();
        sim.network.delayMs = [0.1, 0.1];
        const spare = [...others.slice(1), learner];
        for (const channel of spare) sim.disk(channel).latencyMs = 2;
        await sim.sleep(1200);
        await timedCalls(sim, caller, 250);
        const shares = await messagesPerCall(sim, spare, () => timedCalls(sim, caller, 50));
        expect(Math.max(...shares)).to.be.below(0.5);

        const before = await counterAt(caller).get();
        const load = timedCalls(sim, caller, 300);
        await leader.addVoter(learner.name);
        await leader.removeVoter(others[0].name);
        await (end === 'close' ? leader.close() : sim.crash(leader));
        const { length } = await load;
        await sim.sleep(20);
        for (const channel of [caller, ...others, learner])
          expect(await counterAt(channel).get({ local: true })).to.equal(before + length);
      }),
    );
});
