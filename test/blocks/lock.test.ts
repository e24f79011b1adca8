import { once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { expect } from 'chai';
import { Election, Lock, ReplicatedMap } from '../../lib/index.js';
import {
  carries,
  describeOnBoth,
  FIVE,
  increment,
  protocol,
  quietCluster,
  snapshotting,
} from '../support/consensus.js';
import { recorded, rejection, simulated, tracked } from '../support/sim.js';

const lockAt = (channel) => new Lock(channel, 'job');

/** Asks for the lock, and keeps it until told to let go or until it is lost. */
function holder(sim, channel, options) {
  const state = { grant: undefined, grantedAt: undefined, lostAt: undefined };
  const done = new AbortController();
  state.letGo = () => done.abort();
  state.run = tracked(
    lockAt(channel).run(async (grant) => {
      Object.assign(state, { grant, grantedAt: sim.now });
      grant.signal.addEventListener('abort', () => (state.lostAt = sim.now));
      await Promise.race([once(grant.signal, 'abort'), once(done.signal, 'abort')]);
    }, options),
  );
  return state;
}

async function holding(sim, channel) {
  const state = holder(sim, channel);
  await sim.until(() => state.grant);
  return state;
}

describeOnBoth('Lock', () => {
  it(
    'goes to one at a time, in the order of asking, with growing tokens that fit 63 bits',
    simulated(async (sim) => {
      const channels = await quietCluster(sim, snapshotting());
      const events = [];
      const tokens = [];
      const runs = [];
      for (let turn = 0; turn < 30; turn++) {
        const work = async ({ token }) => {
          events.push(turn);
          tokens.push(token);
          await sim.sleep(20);
          return events.push(turn) && turn;
        };
        await sim.sleep(5, runs.push(lockAt(channels[turn % 3]).run(work)));
      }
      const turns = await Promise.all(runs);
      expect(events).to.eql(turns.flatMap((turn) => [turn, turn]));
      expect(tokens.every((token, at) => token > (tokens[at - 1] ?? 0n) && token < 2n ** 63n)).to.be.true;
    }),
  );

  it(
    'is released with no abort when the work throws, and tryRun does not wait',
    simulated(async (sim) => {
      const [a, b] = await quietCluster(sim);
      let grant;
      const work = async (given) => {
        grant = given;
        expect(await lockAt(b).tryRun(() => expect.fail())).to.eql({ acquired: false });
        expect(await new Lock(b, 'other').tryRun(() => 1)).to.eql({ acquired: true, value: 1 });
        throw new Error('mine');
      };
      expect((await rejection(lockAt(a).run(work))).message).to.equal('mine');
      expect(await lockAt(b).tryRun(() => 2)).to.eql({ acquired: true, value: 2 });
      expect(grant.signal.aborted).to.be.false;
    }),
  );

  it(
    'outlasts stalls of 2 s, a change of leader and a snapshot',
    simulated(async (sim) => {
      const [leader, member, other] = await quietCluster(sim, snapshotting());
      const held = await holding(sim, member);
      const waiter = holder(sim, other);
      for (const stalled of [member, leader, member, other]) await sim.sleep(3000, sim.stall(stalled, 2000));
      await increment(member, 100);
      await sim.restart(leader);
      await sim.sleep(30_000);
      expect([held.lostAt, waiter.grant]).to.eql([undefined, undefined]);
      held.letGo();
      await sim.until(() => waiter.grant, { timeout: 20 });
    }),
  );

  it(
    'stays with its holder when a leader wakes from a stall that outlasted a session',
    simulated(async (sim) => {
      const [leader, member, other] = await quietCluster(sim, protocol.stack);
      const held = await holding(sim, member);
      const waiter = holder(sim, other);
      sim.stall(leader, 15_000);
      await sim.sleep(30_000);
      await increment(leader, 1);
      expect([held.lostAt, waiter.grant, waiter.run.settled]).to.eql([undefined, undefined, false]);
      held.letGo();
      await sim.until(() => waiter.grant, { timeout: 20 });
    }),
  );

  for (const [rank, role] of ['the leader', 'a follower'].entries()) {
    it(
      `aborts a cut-off holder's signal seconds before its successor starts, when it is ${role}`,
      simulated(async (sim) => {
        const channels = await quietCluster(sim);
        const first = await holding(sim, channels[rank]);
        const second = holder(sim, channels[2]);
        await sim.sleep(sim.random.fraction() * 3000);
        const start = sim.now;
        sim.isolate(channels[rank]);
        await sim.until(() => second.grant, { timeout: 11_500 });
        expect(first.lostAt - start).to.be.within(6500, 8000);
        expect(second.grantedAt - first.lostAt).to.be.above(1900);
        expect([first.run.error.code, second.grant.token > first.grant.token]).to.eql(['LOCK_LOST', true]);
      }),
    );
  }

  it(
    'gives an expired waiter an error and no grant, and tells a paused holder when it wakes',
    simulated(async (sim) => {
      const [r, p, q] = await quietCluster(sim, protocol.stack, FIVE);
      const held = await holding(sim, p);
      const expired = holder(sim, q);
      await sim.sleep(50);
      sim.stall(q, 12_000);
      await sim.sleep(11_500);
      held.letGo();
      await sim.sleep(2000);
      expect([expired.grant, expired.run.error.code]).to.eql([undefined, 'LOCK_LOST']);

      const paused = await holding(sim, p);
      sim.stall(p, 15_000);
      const successor = await holding(sim, r);
      await sim.until(() => paused.run.settled);
      expect([paused.run.error.code, paused.grant.token < successor.grant.token]).to.eql(['LOCK_LOST', true]);
    }),
  );

  it(
    'never runs the work of a waiter that has given up',
    simulated(async (sim) => {
      const [a, b, c] = await quietCluster(sim);
      const held = await holding(sim, a);
      const controller = new AbortController();
      const quitters = [
        holder(sim, b, { timeout: 100 }),
        holder(sim, b, { signal: controller.signal }),
        holder(sim, b, { timeout: 0 }),
      ];
      await sim.sleep(50);
      const patient = holder(sim, c);
      await sim.sleep(100);
      controller.abort();
      held.letGo();
      await sim.until(() => patient.grant, { timeout: 20 });
      expect(quitters.map(({ grant, run }) => grant ?? run.error.code)).to.eql([
        'TIMEOUT',
        'ABORTED',
        'TIMEOUT',
      ]);
    }),
  );

  it(
    'is left free by callers that give up at any moment between asking and the grant',
    simulated(async (sim) => {
      const channels = await quietCluster(sim);
      const outcomes = new Set();
      for (let round = 0; round < 60; round++) {
        const controller = new AbortController();
        const [channel, delayMs] = [sim.random.pick(channels), (round % 30) / 4];
        const options = round < 30 ? { timeout: delayMs } : { signal: controller.signal };
        const attempt = tracked(lockAt(channel).run(() => 'ran', options));
        await sim.sleep(delayMs);
        controller.abort();
        await sim.until(() => attempt.settled);
        outcomes.add(attempt.value ?? attempt.error.code);
        await lockAt(sim.random.pick(channels)).run(() => undefined, { timeout: 100 });
      }
      expect([...outcomes]).to.have.members(['ran', 'TIMEOUT', 'ABORTED']);
    }),
  );

  it(
    'grants nothing on the minority side of a split',
    simulated(async (sim) => {
      for (const [names, cut, grants] of [
        ['ABCD', 2, 0],
        ['VWXYZ', 3, 1],
      ]) {
        const channels = await quietCluster(sim, protocol.stack, [...names]);
        sim.partition(channels.slice(0, cut), channels.slice(cut));
        const rivals = [channels[0], channels.at(-1)].map((channel) => holder(sim, channel));
        await sim.sleep(9000);
        expect(rivals.filter(({ grant }) => grant)).to.have.length(grants);
        sim.heal();
        await sim.sleep(5000);
        expect(rivals.filter(({ grant, lostAt }) => grant && !lostAt)).to.have.length(1);
        await Promise.all(channels.map((channel) => channel.close()));
      }
    }),
  );

  it(
    'leaves no timer when a close that waits for the work is cut short',
    simulated(async (sim) => {
      const [a] = await quietCluster(sim);
      let endWork;
      const work = rejection(lockAt(a).run(() => new Promise((resolve) => (endWork = resolve))));
      await sim.until(() => endWork);
      void a.close();
      await sim.sleep(100);
      await a.close({ graceful: false });
      // The label that keeps its lock from being handed on.
      expect(sim.handles(a.name)).to.equal(1);
      endWork();
      await work;
      expect(sim.handles(a.name)).to.equal(0);
    }),
  );

  it(
    'goes to the next waiter at a close, but only once the work has ended',
    simulated(async (sim) => {
      const [a, b] = await quietCluster(sim);
      const events = [];
      const work = async ({ signal }) => {
        await once(signal, 'abort');
        await sim.sleep(500);
        events.push('cleaned up');
      };
      const run = rejection(lockAt(a).run(work));
      await sim.sleep(50);
      const next = lockAt(b).run(() => events.push('next'), { timeout: 600 });
      await Promise.all([a.close(), next]);
      expect([events, (await run).code, sim.handles(a)]).to.eql([['cleaned up', 'next'], 'CLOSED', 0]);
    }),
  );
});

describe("a holder's signal", () => {
  const PAUSES = {
    'a stall': (sim, channel) => sim.stall(channel, 16_000),
    // The monotonic clock stands still, while the wall clock and the uptime move on.
    'a suspend': (sim, channel) => {
      sim.stall(channel, 16_000);
      sim.setClockRate(channel, 1e-6);
      sim.stepWallClock(channel, 15_000);
    },
  };
  const READS = {
    aborted: (signal) => signal.aborted && signal.reason,
    reason: (signal) => signal.reason,
    throwIfAborted: (signal) => rejection(new Promise((resolve) => resolve(signal.throwIfAborted()))),
    'AbortSignal.any': (signal) => AbortSignal.any([signal]).reason,
    'timers/promises': async (signal) => (await rejection(delay(0, 0, { signal }))).cause,
    'events.once': async (signal) => (await rejection(once(new EventTarget(), 'never', { signal }))).cause,
  };

  for (const [pause, begin] of Object.entries(PAUSES)) {
    for (const [way, read] of Object.entries(READS)) {
      it(
        `shows the loss through ${way} after ${pause}, before any timer of its member has run`,
        simulated(
          async (sim) => {
            const [, paused, other] = await quietCluster(sim);
            const held = await holding(sim, paused);
            const derived = AbortSignal.any([held.grant.signal]);
            begin(sim, paused);
            await holding(sim, other);
            expect([sim.isStalled(paused), held.lostAt]).to.eql([true, undefined]);
            expect(await read(held.grant.signal)).to.include({ code: 'LOCK_LOST' });
            expect([held.lostAt, derived.aborted]).to.eql([sim.now, true]);
          },
          { runs: 1 },
        ),
      );
    }
  }

  it(
    'outlasts steps of the wall clock, however soon it is read',
    simulated(async (sim) => {
      const [, member] = await quietCluster(sim);
      const held = await holding(sim, member);
      for (const byMs of [9000, 3_600_000, -7_200_000, 9000]) {
        sim.stepWallClock(member, byMs);
        expect(held.grant.signal.aborted).to.be.false;
        await sim.sleep(20_000);
      }
      expect(held.lostAt).to.be.undefined;
    }),
  );

  it(
    'aborts unread within a second of a suspend, with no leader to tell it',
    simulated(async (sim) => {
      const [, member] = await quietCluster(sim);
      const held = await holding(sim, member);
      sim.isolate(member);
      // The lease's timer is set anew meanwhile, and so fires late, as it does after a suspend.
      sim.setClockRate(member, 0.1);
      await sim.sleep(10_000);
      sim.setClockRate(member, 1);
      await sim.sleep(2500);
      expect(held.lostAt).to.be.undefined;
      sim.stepWallClock(member, 9000);
      await sim.until(() => held.lostAt, { timeout: 1000 });
    }),
  );
});

describeOnBoth('Election', () => {
  it(
    'keeps one leader, campaigns again after a loss, and tells observers',
    simulated(async (sim) => {
      const [onlooker, first, second] = await quietCluster(sim);
      const election = new Election(onlooker, 'cron');
      const changes = recorded(election, 'change');
      const stops = [new AbortController(), new AbortController()];
      const terms = [];
      const campaign = (channel, { signal }) =>
        tracked(new Election(channel, 'cron').lead((grant) => terms.push([channel.name, grant]), { signal }));
      expect(await election.leader()).to.be.undefined;
      const campaigns = [
        campaign(first, stops[0]),
        await sim.sleep(20).then(() => campaign(second, stops[1])),
      ];
      await sim.sleep(30_000);
      expect(await election.leader()).to.equal(first.name);
      expect(await new Lock(onlooker, 'cron').tryRun(() => 0)).to.include({ acquired: true });

      sim.isolate(first);
      await sim.sleep(12_000);
      sim.heal();
      await sim.sleep(3000);
      stops[1].abort();
      await sim.sleep(20);
      expect(terms.map(([name, { signal }]) => [name, signal.aborted])).to.eql([
        [first.name, true],
        [second.name, true],
        [first.name, false],
      ]);
      await first.close();
      await sim.sleep(5);
      expect(changes).to.eql([first.name, second.name, first.name, undefined]);
      expect(campaigns.map(({ settled, error }) => [settled, error])).to.eql(
        Array(2).fill([true, undefined]),
      );
    }),
  );

  it(
    'resigns and rejects when the work throws',
    simulated(
      async (sim) => {
        const [only] = await sim.cluster('local', ['A']);
        const election = new Election(only, 'cron');
        const work = () => Promise.reject(new Error('mine'));
        expect((await rejection(election.lead(work))).message).to.equal('mine');
        expect(await election.leader()).to.be.undefined;
      },
      { runs: 1 },
    ),
  );
});

describe('a lock whose work fills the queue of calls', () => {
  it(
    'is still released',
    simulated(
      async (sim) => {
        const [holder, other] = await quietCluster(sim);
        const map = new ReplicatedMap(holder, 'm');
        const codes = new Set();
        const giveUp = new AbortController();
        await new Lock(holder, 'l').run(async () => {
          // Ever smaller values leave no room for even the smallest call.
          for (let bytes = 2 ** 21; bytes >= 1; bytes /= 2)
            for (let count = bytes > 2 ** 20 ? 64 : 2; count > 0; count--)
              map.set('k', 'x'.repeat(bytes), { signal: giveUp.signal }).catch(({ code }) => codes.add(code));
          void sim.sleep(0.01).then(() => giveUp.abort());
        });
        expect([await new Lock(other, 'l').run(() => 1, { timeout: 5000 }), codes.has('OVERLOADED')]).to.eql([
          1,
          true,
        ]);
      },
      { runs: 1 },
    ),
  );
});

// On ZAB a member has all entries before it knows the new leader.
describe('a holder that is behind the log when the leader changes', () => {
  const withholdEntries = (sim, { name }) =>
    sim.intercept((packet) => packet.to === name && carries(packet, 'entries'));

  it(
    'keeps its lock, although another session has ended in what it lacks',
    simulated(async (sim) => {
      const [leader, behind, closing, next] = await quietCluster(sim, 'raft', FIVE);
      const held = await holding(sim, behind);
      withholdEntries(sim, behind);
      await increment(next, 5);
      await closing.close();
      await leader.transferLeadership(next.name);
      await sim.sleep(12_000);
      expect(behind.status().appliedIndex).to.be.below(next.status().appliedIndex - 5);
      expect(held.lostAt).to.be.undefined;
    }),
  );
});
