import { once } from 'node:events';
import { expect } from 'chai';
import { Lock, Semaphore } from '../../lib/index.js';
import { describeOnBoth, increment, quietCluster, snapshotting } from '../support/consensus.js';
import { rejection, simulated, tracked } from '../support/sim.js';

const at = (channel, permits = 2) => new Semaphore(channel, 'exports', { permits });

/** Asks for a permit, and keeps it until told to let go or until it is lost. */
async function ask(sim, channel, permits = undefined, options = undefined) {
  const done = new AbortController();
  const state = { grant: undefined, letGo: () => (done.abort(), sim.sleep(100)) };
  state.run = tracked(
    at(channel, permits).run((grant) => {
      Object.assign(state, { grant, grantedAt: sim.now });
      grant.signal.addEventListener('abort', () => (state.lostAt = sim.now));
      return Promise.race([once(grant.signal, 'abort'), once(done.signal, 'abort')]);
    }, options),
  );
  await sim.sleep(100);
  return state;
}

const granted = (...states) => states.map(({ grant }) => grant !== undefined);

describeOnBoth('Semaphore', () => {
  it(
    'lets as many in as it has permits, in the order of asking, with growing tokens',
    simulated(async (sim) => {
      const channels = await quietCluster(sim);
      const all = [];
      for (let place = 0; place < 4; place++) all.push(await ask(sim, channels[place % 3]));
      expect(granted(...all)).to.eql([true, true, false, false]);
      expect(await at(channels[0]).tryRun(() => 1)).to.eql({ acquired: false });
      expect(await new Lock(channels[0], 'exports').tryRun(() => 1)).to.include({ acquired: true });
      await all[1].letGo();
      expect(granted(...all)).to.eql([true, true, true, false]);
      await all[0].letGo();
      await all[2].letGo();
      expect(await at(channels[0]).tryRun(() => 1)).to.eql({ acquired: true, value: 1 });
      expect(all.every(({ grant }, place) => grant.token > (all[place - 1]?.grant.token ?? 0n))).to.be.true;
    }),
  );

  it(
    'takes back every permit of a member that is cut off, once its signals have aborted',
    simulated(async (sim) => {
      const [leader, cut, other] = await quietCluster(sim);
      const lost = [await ask(sim, cut), await ask(sim, cut), await ask(sim, cut)];
      const next = [await ask(sim, leader), await ask(sim, other)];
      sim.isolate(cut);
      await sim.until(() => next.every(({ grant }) => grant), { timeout: 20_000 });
      expect(lost.slice(0, 2).map(({ run }) => run.error.code)).to.eql(['LOCK_LOST', 'LOCK_LOST']);
      expect(Math.max(lost[0].lostAt, lost[1].lostAt)).to.be.below(next[0].grantedAt);
      expect(lost[2].grant).to.be.undefined;
    }),
  );

  it(
    'keeps the order and the limit of each caller while a deploy changes the permits, also in a snapshot',
    simulated(async (sim) => {
      const [a, b, c] = await quietCluster(sim, snapshotting());
      sim.crash(c);
      const [first, second] = [await ask(sim, a, 3), await ask(sim, b, 3)];
      const withdraw = new AbortController();
      const [strict, behind] = [await ask(sim, a, 2, { signal: withdraw.signal }), await ask(sim, b, 3)];
      expect(granted(first, second, strict, behind)).to.eql([true, true, false, false]);
      await increment(a, 300);
      const back = await sim.restart(c);
      await back.ready();
      const late = await ask(sim, back, 4);
      expect(late.grant).to.be.undefined;
      withdraw.abort();
      await sim.sleep(100);
      expect(granted(strict, behind, late)).to.eql([false, true, true]);
    }),
  );
});

describe('Semaphore', () => {
  for (const stack of ['local', 'elastic'])
    it(
      `runs on ${stack}, and names a bad number of permits`,
      simulated(async (sim) => {
        const [channel] = await sim.cluster(stack, ['A']);
        const all = [await ask(sim, channel), await ask(sim, channel)];
        expect(await rejection(at(channel).run(() => {}, { timeout: 50 }))).to.include({ code: 'TIMEOUT' });
        expect(granted(...all)).to.eql([true, true]);
        for (const options of [undefined, 3, {}, { permits: 0 }, { permits: 1.5 }, { permits: '3' }])
          expect(() => new Semaphore(channel, 's', options)).to.throw(/permits/);
      }),
    );
});
