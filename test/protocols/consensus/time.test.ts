import { expect } from 'chai';
import { Lock, ReplicatedMap } from '../../../lib/index.js';
import { counterAt, describeOnBoth, joinAsLearner, protocol, quietCluster } from '../../support/consensus.js';
import { leaderFirst, simulated } from '../../support/sim.js';

const DAY = 86_400_000;
const START = Date.UTC(2030, 0, 1);
const machines = { clock: () => ({ apply: (_, { time }) => time, snapshot: () => 0, restore() {} }) };
const cluster = (sim, names) => quietCluster(sim, protocol.stack, names, { machines });

/** Writes what an early expiry would lose, and returns the check that nothing did, and that the log's time is right. */
async function perishables(sim, channel, mayLagMs = 0) {
  await counterAt(channel).add(1, { idempotencyKey: 'k' });
  await new ReplicatedMap(channel, 'm').set('k', 1, { ttl: 3_600_000 });
  return async (reader = channel, aheadMs = 0) => {
    expect(await counterAt(reader).add(1, { idempotencyKey: 'k' })).to.equal(1);
    expect(await new ReplicatedMap(reader, 'm').get('k')).to.equal(1);
    expect(await reader.machine('clock').submit(0)).to.be.within(
      START + sim.now + aheadMs - mayLagMs - 1500,
      START + sim.now + aheadMs + 1500,
    );
  };
}

/** Starts these again, one of them with its clock wrong from the first moment. */
function restartWith(sim, channels, wrong, byMs) {
  const restarts = channels.map(({ name }) => sim.restart(name));
  sim.stepWallClock(wrong.name, byMs);
  return Promise.all(restarts);
}

describeOnBoth("the log's time", () => {
  for (const hasLearner of [false, true])
    it(
      hasLearner
        ? "ignores a jump of a lone voter's clock that a learner's does not share"
        : "follows a jump of a lone voter's clock, and expires nothing by that",
      simulated(
        async (sim) => {
          const [leader] = await cluster(sim, ['A']);
          if (hasLearner) await joinAsLearner(sim, 'L', protocol.stack, { machines });
          const check = await perishables(sim, leader);
          sim.stepWallClock(leader, DAY / 12);
          await sim.sleep(125_000);
          await check(leader, hasLearner ? 0 : DAY / 12);
        },
        { runs: 1 },
      ),
    );

  for (const byMs of [DAY, -DAY]) {
    const way = byMs > 0 ? 'ahead' : 'behind';
    for (const names of ['A', 'AB', 'ABC']) {
      it(
        `is not moved by a leader of ${names.length} whose clock is a day ${way} for minutes`,
        simulated(
          async (sim) => {
            const [leader] = await cluster(sim, [...names]);
            const check = await perishables(sim, leader);
            sim.stepWallClock(leader, byMs);
            await sim.sleep(125_000);
            await check();
          },
          { runs: 1 },
        ),
      );
    }

    it(
      `is not moved by electing a member whose clock is a day ${way}`,
      simulated(async (sim) => {
        const [leader, wrong] = await cluster(sim);
        sim.stepWallClock(wrong, byMs);
        const check = await perishables(sim, leader);
        await leader.transferLeadership(wrong.name);
        await check();
      }),
    );

    for (const count of [2, 3]) {
      it(
        `is not moved when ${count} of 3 start again, one with its clock a day ${way}`,
        simulated(async (sim) => {
          const channels = await cluster(sim);
          // Of two clocks, the earlier counts.
          const check = await perishables(sim, channels[0], count === 2 && byMs < 0 ? 152_000 : 0);
          await Promise.all(channels.map((channel) => channel.close()));
          await sim.sleep(150_000);
          const starting = channels.slice(0, count);
          const [reader] = await restartWith(sim, starting, sim.random.pick(starting), byMs);
          await check(reader);
        }),
      );
    }

    it(
      `begins right, as do tokens, although one founder's clock is a day ${way}`,
      simulated(
        async (sim) => {
          const channels = [];
          for (const name of 'ABC') channels.push(await sim.open(protocol.stack, { name, machines }));
          sim.stepWallClock(sim.random.pick(channels), byMs);
          await Promise.all(channels.map((channel) => channel.connect()));
          await (
            await perishables(sim, channels[0])
          )();
          const token = await new Lock(channels[0], 'l').run(({ token }) => token);
          expect(Number(token >> 20n)).to.be.closeTo(START, 1500);
        },
        { runs: 6 },
      ),
    );
  }

  it(
    "follows a majority's clocks once their jump has lasted a minute, and runs on after it is undone",
    simulated(
      async (sim) => {
        const [leader, follower, third] = await cluster(sim);
        const map = new ReplicatedMap(follower, 'm');
        await sim.sleep(1000);
        await map.set('long', 1, { ttl: DAY / 2 });
        for (const channel of [leader, third]) sim.stepWallClock(channel, DAY);
        await sim.sleep(59_000);
        expect(await map.size()).to.equal(1);
        await sim.sleep(2000);
        sim.stepWallClock(third, -DAY);
        await leader.close();
        await leaderFirst(sim, [follower, third]);
        await map.set('short', 1, { ttl: 1000 });
        await sim.sleep(900);
        expect(await map.entries()).to.eql([['short', 1]]);
        await sim.sleep(200);
        expect(await map.size()).to.equal(0);
      },
      { runs: 1 },
    ),
  );

  it(
    'is put right, and expires nothing by that, if it began on a lone founder whose clock was behind',
    simulated(
      async (sim) => {
        const founder = await sim.open(protocol.stack, { name: 'A', machines, properties: { members: 'A' } });
        sim.stepWallClock(founder, -DAY);
        await founder.connect();
        const check = await perishables(sim, founder);
        const map = new ReplicatedMap(founder, 'm');
        await map.set('short', 1, { ttl: 90_000 });
        const setAt = sim.now;
        const others = [];
        for (const name of 'BC') others.push(await joinAsLearner(sim, name, protocol.stack, { machines }));
        for (const { name } of others) await founder.addVoter(name);
        await sim.sleep(65_000);
        await others[0].backup().toArray();
        await check(await sim.restart(others[0]));
        await sim.until(() => map.peek('short') === undefined);
        expect(sim.now - setAt).to.be.closeTo(90_000, 300);
      },
      { runs: 1 },
    ),
  );

  it(
    'is not moved by one clock ahead at a start, although the right ones are behind the log',
    simulated(
      async (sim) => {
        const channels = await cluster(sim);
        sim.setClockRate(channels[0], 1.1);
        await sim.sleep(60_000);
        await new ReplicatedMap(channels[0], 'm').set('k', 1, { ttl: 3_600_000 });
        await Promise.all(channels.map((channel) => channel.close({ graceful: false })));
        const [back] = await restartWith(sim, channels, channels[0], DAY);
        await counterAt(back).add(1);
        expect(await new ReplicatedMap(back, 'm').get('k')).to.equal(1);
      },
      { runs: 1 },
    ),
  );

  it(
    'counts the time for which all members were down',
    simulated(async (sim) => {
      const channels = await cluster(sim);
      await new ReplicatedMap(channels[0], 'm').set('k', 1, { ttl: 60_000 });
      await Promise.all(channels.map((channel) => channel.close()));
      await sim.sleep(61_000);
      const [back] = await Promise.all(channels.map((channel) => sim.restart(channel)));
      await back.ready();
      expect(await new ReplicatedMap(back, 'm').size()).to.equal(0);
    }),
  );
});
