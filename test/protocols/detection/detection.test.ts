import { expect } from 'chai';
import { Counter } from '../../../lib/index.js';
import { byAge, inbox, join, leaderFirst, namesIn, oneView, recorded, simulated } from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';

const eachRank = (what, scenario) => {
  for (const [rank, role] of ['the coordinator', 'another member'].entries()) {
    it(
      what.replace('%s', role),
      simulated(async (sim) => {
        const channels = byAge(await sim.cluster('tcp'));
        await sim.sleep(sim.random.fraction() * 1000);
        await scenario(sim, channels[rank], channels.toSpliced(rank, 1));
      }),
    );
  }
};

describe('failure detection', () => {
  eachRank('drops %s within 0.2 s of its death', async (sim, victim, others) => {
    sim.crash(victim);
    await oneView(sim, others, 200);
  });

  eachRank('drops %s within 7 s of its hanging', async (sim, victim, others) => {
    sim.stall(victim, 60_000);
    await oneView(sim, others, 7000);
  });

  eachRank('keeps %s through a stall of 2 s', async (sim, victim, others) => {
    const views = [victim, ...others].map((channel) => recorded(channel, 'view'));
    sim.stall(victim, 2000);
    await sim.sleep(20_000);
    expect(views.flat()).to.eql([]);
  });

  eachRank('lets %s come back from a long stall, blaming nobody', async (sim, victim, others) => {
    const views = recorded(others[0], 'view');
    const gaps = recorded(victim, 'gap');
    const texts = inbox(victim);
    sim.stall(victim, 15_000);
    for (let second = 0; second < 15; second++) {
      await Promise.all([others[0].send('meanwhile'), others[1].send('meanwhile'), sim.sleep(1000)]);
    }
    await oneView(sim, [victim, ...others], 5000);
    expect(views.flatMap(({ left }) => left.map(({ name }) => name))).to.eql([victim.name]);
    expect(gaps).to.have.length(1);
    await others[0].send('welcome back');
    await sim.until(() => texts.includes('welcome back'));
  });

  it(
    'clears a member that lost only its heartbeats',
    simulated(async (sim) => {
      const channels = await sim.cluster('tcp');
      const views = recorded(channels[0], 'view');
      let asked = 0;
      sim.intercept((packet) => {
        if (packet.header('VERIFY_SUSPECT')) asked++;
        return packet.from === 'B' && packet.header('FD_ALL') !== undefined;
      });
      await sim.sleep(20_000);
      expect(asked).to.be.above(0);
      expect(views).to.eql([]);
    }),
  );

  it(
    'has nobody evicted and no session ended when all stall together',
    simulated(async (sim) => {
      const channels = await sim.cluster(stackWith('raft', { REPLICA: { session_timeout: '2s' } }));
      const before = channels.map((channel) => channel.status());
      for (const channel of channels) sim.stall(channel, 30_000);
      await sim.sleep(40_000);
      expect(channels.map((channel) => channel.status().view)).to.eql(before.map(({ view }) => view));
      expect(channels[0].status()).to.include({
        term: before[0].term,
        commitIndex: Math.max(...before.map((s) => s.commitIndex)),
      });
    }),
  );

  it(
    'takes no notice of the wall clock',
    simulated(async (sim) => {
      const channels = await leaderFirst(sim, await sim.cluster('raft'));
      await sim.sleep(100);
      const before = channels.map((channel) => channel.status());
      for (const stepMs of [3_600_000, -7_200_000]) {
        for (const channel of channels.slice(0, 2)) sim.stepWallClock(channel, stepMs);
        await sim.sleep(70_000);
      }
      expect(channels.map((channel) => channel.status())).to.eql(before);

      // Nor is anything late.
      sim.stall(channels[0], 60_000);
      expect(await new Counter(channels[1], 'c').add(1, { timeout: 1300 })).to.equal(1);
      await sim.until(() => namesIn(channels[1]).length === 2, { timeout: 7000 });
    }),
  );

  it(
    'does not act on a suspicion from before a merge',
    simulated(
      async (sim) => {
        // One after another, so that C is still asking when the others have left it out.
        const channels = [];
        for (const name of 'ABC') {
          channels.push(await join(sim, 'tcp', name));
          await sim.sleep(sim.random.fraction() * 40);
        }
        sim.isolate('C');
        await oneView(sim, channels.slice(0, 2));
        sim.heal();
        await oneView(sim, channels);
        const { id } = channels[0].view;
        await sim.sleep(1000);
        expect(channels.map(({ view }) => view.id)).to.eql([id, id, id]);
      },
      { runs: 20 },
    ),
  );
});
