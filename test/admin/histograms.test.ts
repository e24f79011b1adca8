import { expect } from 'chai';
import { histogramsText } from '../../lib/admin/http/metrics.js';
import { adminHandler } from '../../lib/admin/index.js';
import { inspector } from '../../lib/admin/member/inspector.js';
import { counterAt, increment, quietCluster } from '../support/consensus.js';
import { leaderFirst, simulated } from '../support/sim.js';

const COMMITS = 'quorate_commit_latency_seconds';
const SYNCS = 'quorate_sync_duration_seconds';
const ELECTIONS = 'quorate_election_duration_seconds';
const LOOP = 'quorate_event_loop_delay_seconds';

/** Reads one histogram back from the text that Prometheus gets. */
function scrape(channel, name) {
  const lines = histogramsText(channel[inspector].histograms()).split('\n');
  const value = (suffix) =>
    Number(lines.find((line) => line.startsWith(`${name}_${suffix} `))?.split(' ')[1]);
  const count = value('count');
  expect(value('bucket{le="+Inf"}')).to.eql(count);
  return { count, sum: value('sum'), above: (seconds) => count - value(`bucket{le="${seconds}"}`) };
}

const STACKS = {
  raft: ['raft'],
  zab: ['zab'],
  elastic: ['elastic'],
  'elastic with a data_dir': ['elastic', undefined, { properties: { data_dir: '/shared/data' } }],
};

describe('the histograms', () => {
  for (const [title, stack] of Object.entries(STACKS)) {
    const isOnDisk = title !== 'elastic';

    it(
      `on ${title}, count each command, and show a slow disk`,
      simulated(async (sim) => {
        const channels = await quietCluster(sim, ...stack);
        const [leader, follower] = channels;
        const before = scrape(leader, COMMITS).count;
        await Promise.all(Array.from({ length: 100 }, () => counterAt(follower).add(1)));
        expect(scrape(leader, COMMITS).count - before).to.be.within(100, 105);
        expect(scrape(follower, COMMITS).count).to.equal(0);
        expect([scrape(leader, SYNCS).above(0.025), scrape(leader, COMMITS).above(0.025)]).to.eql([0, 0]);

        for (const disk of [sim.sharedDisk, ...channels.map((channel) => sim.disk(channel))])
          disk.latencyMs = 40;
        await increment(follower, 5);
        for (const name of [SYNCS, COMMITS]) {
          expect(scrape(leader, name).above(0.025), name).to.be.within(...(isOnDisk ? [4, 20] : [0, 0]));
          expect(scrape(leader, name).above(0.5), name).to.equal(0);
        }
        expect(scrape(leader, SYNCS).count > 0).to.equal(isOnDisk);
      }),
    );

    it(
      `on ${title}, count one election for a killed leader`,
      simulated(async (sim) => {
        const [leader, ...rest] = await quietCluster(sim, ...stack);
        expect(rest.map((channel) => scrape(channel, ELECTIONS).count)).to.eql([0, 0]);
        const killedAt = sim.now;
        sim.crash(leader, { keepUnsynced: true });
        await leaderFirst(sim, rest);
        for (const channel of rest) {
          const { count, sum } = scrape(channel, ELECTIONS);
          expect(count).to.equal(1);
          expect(sum)
            .to.be.above(0)
            .and.at.most((sim.now - killedAt) / 1000);
        }
      }),
    );
  }

  for (const stack of ['raft', 'zab']) {
    it(
      `on ${stack}, show a slow network in commits alone, and take a healed follower for no election`,
      simulated(async (sim) => {
        const [leader, follower] = await quietCluster(sim, stack);
        sim.isolate(follower);
        await sim.until(() => !follower.status().leader);
        sim.heal();
        await sim.until(() => follower.status().ready);
        expect(scrape(follower, ELECTIONS).count).to.equal(0);
        sim.network.delayMs = [20, 21];
        await increment(leader, 5);
        expect(scrape(leader, COMMITS).above(0.025)).to.be.at.least(5);
        expect(scrape(leader, SYNCS).above(0.025)).to.equal(0);
      }),
    );
  }

  it(
    'show a blocked event loop on any stack, with a timer that runs only for a handler and an open member',
    simulated(async (sim) => {
      const channel = await sim.open('tcp', { name: 'A' });
      adminHandler(channel);
      adminHandler(channel);
      expect(sim.handles(channel)).to.equal(0);
      const unwatched = await sim.open('tcp', { name: 'B' });
      await Promise.all([channel.connect(), unwatched.connect()]);
      await sim.sleep(1000);
      expect(scrape(channel, LOOP).above(0.001)).to.equal(0);
      sim.stall(channel, 700);
      await sim.sleep(1000);
      const { above, sum } = scrape(channel, LOOP);
      expect([above(0.001), above(0.5), above(1)]).to.eql([1, 1, 0]);
      expect(sum).to.be.within(0.68, 0.701);
      expect(scrape(unwatched, LOOP).count).to.equal(0);
      expect(histogramsText(channel[inspector].histograms())).not.to.include(COMMITS);
      await channel.close();
      expect(sim.handles(channel)).to.equal(0);
    }),
  );
});
