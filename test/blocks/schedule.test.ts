import { once } from 'node:events';
import { expect } from 'chai';
import { claimAnswer, scheduleCommand } from '../../lib/blocks/schedule/codecs.js';
import { ScheduleMachine } from '../../lib/blocks/schedule/schedule-machine.js';
import { Counter, Schedule } from '../../lib/index.js';
import { clientOf } from '../support/clients.js';
import { describeOnBoth, increment, quietCluster, snapshotting } from '../support/consensus.js';
import { contextFor, restored } from '../support/machines.js';
import { leaderFirst, logged, rejection, simulated, tracked } from '../support/sim.js';

const EACH_SECOND = '* * * * * *';

/** Runs one schedule at any number of members, and records its runs. */
class Runs {
  all = [];

  constructor(
    readonly sim,
    readonly work = () => {},
  ) {}

  offer(channel, { expression = EACH_SECOND, signal = undefined, ...options } = {}) {
    const work = (run) => {
      this.all.push({ ...run, channel, at: this.sim.now });
      return this.work(run, channel);
    };
    return tracked(new Schedule(channel, 'job', expression, options).run(work, { signal }));
  }

  async next() {
    const { length } = this.all;
    return this.sim.until(() => this.all[length], { timeout: 120_000 });
  }

  /** The seconds from each occurrence to the next. */
  get steps() {
    return this.all.slice(1).map(({ dueAt }, place) => (dueAt - this.all[place].dueAt) / 1000);
  }

  expectEachOnce(least) {
    expect(this.all.length).to.be.at.least(least);
    expect(new Set(this.steps)).to.eql(new Set([1]));
  }
}

describeOnBoth('Schedule', () => {
  it(
    'runs each occurrence once through the death of the leader and a rolling deploy',
    simulated(async (sim) => {
      const channels = await quietCluster(sim, snapshotting());
      const runs = new Runs(sim, () => sim.sleep(400));
      const offers = channels.map((channel) => runs.offer(channel));
      await runs.next();
      await sim.sleep(600);
      sim.crash(channels[0], { silently: true });
      await sim.sleep(5000);
      runs.offer(await sim.restart(channels[0]));
      for (let round = 0; round < 4; round++) {
        await leaderFirst(
          sim,
          channels.map(({ name }) => sim.channel(name)),
        );
        const { channel, signal } = await runs.next();
        await channel.close();
        expect(signal.aborted).to.be.false;
        runs.offer(await sim.restart(channel));
      }
      await sim.sleep(5000);
      runs.expectEachOnce(14);
      expect(offers.slice(1).every(({ error }) => !error)).to.be.true;
    }),
  );

  it(
    'runs an occurrence again if its runner dies, and then all that fell due meanwhile',
    simulated(async (sim) => {
      const channels = await quietCluster(sim);
      const runs = new Runs(sim, () => sim.sleep(100));
      for (const channel of channels) runs.offer(channel, { missed: 'skip' });
      const first = await runs.next();
      sim.crash(first.channel, { silently: true });
      const again = await runs.next();
      expect(again).to.deep.include({ dueAt: first.dueAt, attempt: 2 });
      expect(again.token > first.token && again.at - first.at > 8000).to.be.true;
      await sim.sleep(5000);
      runs.all.shift();
      runs.expectEachOnce(13);
    }),
  );

  it(
    'aborts the signal of a runner that is cut off before another starts',
    simulated(async (sim) => {
      const channels = await quietCluster(sim);
      const runs = new Runs(sim, async ({ signal, attempt }) => {
        if (attempt === 1 && runs.all.length === 1) await once(signal, 'abort');
        signal.throwIfAborted();
      });
      for (const channel of channels) runs.offer(channel);
      const first = await runs.next();
      let lostAt;
      first.signal.addEventListener('abort', () => (lostAt = sim.now));
      sim.isolate(first.channel);
      const again = await runs.next();
      expect([first.signal.reason.code, lostAt < again.at, again.dueAt]).to.eql([
        'LOCK_LOST',
        true,
        first.dueAt,
      ]);

      // It takes part again in its next session.
      sim.heal();
      await leaderFirst(sim, channels);
      await sim.sleep(2000);
      const others = channels.filter((channel) => channel !== first.channel);
      await others[0].close();
      await sim.restart(others[0]);
      await leaderFirst(
        sim,
        channels.map(({ name }) => sim.channel(name)),
      );
      await others[1].close();
      expect((await runs.next()).channel).to.equal(first.channel);
    }),
  );

  for (const [missed, steps] of [
    [undefined, [50, 10]],
    ['all', [10, 10, 10, 10, 10, 10]],
    ['skip', [60]],
  ])
    for (const how of ['close', 'crash'])
      it(
        `runs ${missed ?? 'the latest'} of the occurrences of a downtime, after a ${how} of all members`,
        simulated(
          async (sim) => {
            const channels = await quietCluster(sim, snapshotting());
            const runs = new Runs(sim);
            const options = { expression: '*/10 * * * * *', missed };
            for (const channel of channels) runs.offer(channel, options);
            const { at } = await runs.next();
            await increment(channels[0], 200);
            await Promise.all(
              channels.map((channel) => (how === 'close' ? channel.close() : sim.crash(channel))),
            );
            await sim.sleep(at + 51_000 - sim.now);
            for (const channel of await Promise.all(channels.map((one) => sim.restart(one))))
              runs.offer(channel, options);
            await sim.sleep(at + 65_000 - sim.now);
            expect(runs.steps).to.eql(steps);
          },
          { runs: 2 },
        ),
      );

  it(
    "goes by the cluster's clock, and not by that of a runner",
    simulated(async (sim) => {
      const [, ahead, behind] = await quietCluster(sim);
      sim.stepWallClock(behind, -3600_000);
      const runs = new Runs(sim);
      for (const channel of [ahead, behind]) runs.offer(channel);
      await runs.next();
      sim.stepWallClock(ahead, 3600_000);
      await sim.sleep(5500);
      runs.expectEachOnce(6);
      expect(runs.all).to.have.length(6);
    }),
  );

  it(
    'takes work that outlasts its lease for done, if it returns',
    simulated(async (sim) => {
      const [, runner] = await quietCluster(sim);
      const runs = new Runs(sim, () => (sim.stall(runner, 15_000), sim.sleep(15_100)));
      runs.offer(runner, { expression: '*/20 * * * * *' });
      await sim.sleep(65_000);
      expect(runs.steps.slice(0, 2)).to.eql([20, 20]);
    }),
  );
});

for (const stack of ['local', 'elastic'])
  describe(`Schedule on ${stack}`, () => {
    const alone = (scenario, options) =>
      simulated(async (sim) => scenario(sim, (await sim.cluster(stack, ['A']))[0]), { runs: 1, ...options });

    it(
      'logs a throw, and goes on with the next occurrence',
      alone(
        async (sim, channel) => {
          const runs = new Runs(sim, () => Promise.reject(new Error('No paper.')));
          runs.offer(channel);
          await sim.sleep(3500);
          runs.expectEachOnce(3);
          expect(logged(sim)).to.match(/schedule "job" for 20.*Z failed, and is not repeated: No paper/);
        },
        { errors: /No paper/ },
      ),
    );

    it(
      'finishes its run when it is stopped, and can then be deleted',
      alone(async (sim, channel) => {
        const counter = new Counter(channel, 'n');
        const runs = new Runs(sim, () => sim.sleep(300).then(() => counter.add(1)));
        const schedule = new Schedule(channel, 'job', EACH_SECOND);
        const stop = new AbortController();
        const offer = runs.offer(channel, { signal: stop.signal });
        await runs.next();
        expect(await schedule.delete()).to.be.false;
        stop.abort();
        await sim.until(() => offer.settled);
        expect([offer.error, await counter.get(), await schedule.delete()]).to.eql([undefined, 1, true]);
        await sim.sleep(5000);
        runs.offer(channel, { missed: 'all' });
        await runs.next();
        expect(runs.steps).to.eql([6]);
      }),
    );

    it(
      'falls no more than a minute behind with work that is slower than its interval',
      alone(async (sim, channel) => {
        const runs = new Runs(sim, () => sim.sleep(5000));
        runs.offer(channel);
        await sim.sleep(200_000);
        const [first, last] = [runs.all[0], runs.all.at(-1)];
        expect(last.at - first.at - (last.dueAt - first.dueAt)).to.be.within(55_000, 62_000);
      }),
    );

    it(
      'does not catch up on the times of a new expression',
      alone(async (sim, channel) => {
        const runs = new Runs(sim);
        const stop = new AbortController();
        runs.offer(channel, { expression: '0 0 29 2 *', signal: stop.signal });
        await sim.sleep(30_000);
        runs.offer(channel, { missed: 'all' });
        stop.abort();
        await sim.sleep(2000);
        expect(runs.all.length).to.be.within(1, 2);
      }),
    );

    it(
      'leaves the backlog of a runner that stops to one that came during its run',
      alone(async (sim, channel) => {
        const runs = new Runs(sim, () => runs.all.length === 1 && sim.sleep(5000));
        const stop = new AbortController();
        runs.offer(channel, { missed: 'skip', signal: stop.signal });
        await runs.next();
        await sim.sleep(3500);
        runs.offer(channel, { missed: 'skip' });
        stop.abort();
        await sim.sleep(3000);
        runs.expectEachOnce(7);
      }),
    );

    it(
      'skips no time of the old expression in a deploy that changes it',
      alone(async (sim, channel) => {
        const runs = new Runs(sim);
        const stop = new AbortController();
        runs.offer(channel, { expression: '*/10 * * * * *', signal: stop.signal });
        await runs.next();
        stop.abort();
        await sim.sleep(12_000);
        runs.offer(channel, { expression: '*/5 * * * * *' });
        await sim.sleep(9000);
        expect(runs.steps).to.eql([10, 5, 5]);
      }),
    );

    it(
      'forgets an expression whose runners have gone while others stay',
      alone(async (sim, channel) => {
        const runs = new Runs(sim);
        const [old, canary] = [new AbortController(), new AbortController()];
        runs.offer(channel, { expression: '*/20 * * * * *', missed: 'all', signal: old.signal });
        await runs.next();
        runs.offer(channel, { expression: '7 * * * * *', missed: 'all', signal: canary.signal });
        await sim.sleep(1000);
        canary.abort();
        await sim.sleep(1000);
        old.abort();
        await sim.sleep(100_000);
        runs.offer(channel, { expression: '*/20 * * * * *', missed: 'all' });
        await sim.sleep(1000);
        expect(runs.steps).to.eql([20, 20, 20, 20, 20]);
      }),
    );

    it(
      'runs the times of two expressions in order, although a run is slow',
      alone(async (sim, channel) => {
        const runs = new Runs(sim, () => sim.sleep(2500));
        for (const expression of ['12 * * * * *', '10,11 * * * * *']) runs.offer(channel, { expression });
        await sim.sleep(90_000);
        expect(runs.steps).to.eql([1, 1, 58, 1, 1]);
      }),
    );

    it(
      'keeps a backlog through two changes of the expression',
      alone(async (sim, channel) => {
        const runs = new Runs(sim, () => sim.sleep(100));
        const stop = new AbortController();
        runs.offer(channel, { missed: 'all', signal: stop.signal });
        await runs.next();
        stop.abort();
        await sim.sleep(20_500);
        const brief = new AbortController();
        runs.offer(channel, { expression: '@yearly', missed: 'all', signal: brief.signal });
        await sim.sleep(150);
        runs.offer(channel, { expression: '@monthly', missed: 'all' });
        brief.abort();
        await sim.sleep(5000);
        runs.expectEachOnce(21);
      }),
    );

    it(
      'writes nothing while it waits, after it has skipped an occurrence',
      alone(async (sim, channel) => {
        const [runs, stop] = [new Runs(sim), new AbortController()];
        const options = { expression: '* * * * *', missed: 'skip' };
        runs.offer(channel, { ...options, signal: stop.signal });
        await sim.sleep(1000);
        stop.abort();
        await sim.sleep(65_000);
        for (let count = 0; count < 3; count++) {
          runs.offer(channel, options);
          await sim.sleep(1000);
        }
        const { commitIndex } = channel.status();
        await sim.sleep(30_000);
        expect([channel.status().commitIndex, runs.all]).to.eql([commitIndex, []]);
      }),
    );

    it(
      "follows the host's clock after a suspend",
      alone(async (sim, channel) => {
        const runs = new Runs(sim);
        runs.offer(channel, { expression: '0 3 * * *' });
        await sim.sleep(1000);
        sim.stepWallClock(channel, 3 * 3600_000);
        await sim.sleep(180_000);
        expect((await sim.until(() => runs.all[0], { timeout: 20_000 })).dueAt.getUTCHours()).to.equal(3);
      }),
    );

    it(
      'aborts the signal when the channel stops without waiting, and refuses bad arguments',
      alone(async (sim, channel) => {
        expect(() => new Schedule(channel, 'job', '0 3 * *')).to.throw(/not a cron expression/);
        expect(() => new Schedule(channel, 'job', '@daily', { missed: 'none' })).to.throw(/"skip"/);
        expect(() => new Schedule(channel, 'job', '@daily', { timeZone: 'UTC' })).to.throw(/timezone/);
        expect(await rejection(new Schedule(channel, 'job', '@daily').run())).to.include({
          code: 'BAD_ARGUMENT',
        });
        const runs = new Runs(sim, ({ signal }) => once(signal, 'abort'));
        const offer = runs.offer(channel);
        const { signal } = await runs.next();
        await channel.close({ graceful: false });
        await sim.sleep(10);
        expect([signal.reason.code, offer.settled, offer.error]).to.eql(['CLOSED', true, undefined]);
      }),
    );
  });

it(
  "A schedule keeps a new expression through a downtime, although a dead runner's session outlasts its runner",
  simulated(async (sim) => {
    const [member] = await quietCluster(sim, 'raft', ['A']);
    const [old, next] = [await clientOf(sim, [member]), await clientOf(sim, [member], { name: 'Y' })];
    const [runs, options] = [new Runs(sim), { expression: '*/20 * * * * *', missed: 'all' }];
    runs.offer(old, { expression: '@yearly' });
    await sim.sleep(500);
    sim.crash('X', { silently: true });
    runs.offer(next, options);
    await sim.sleep(1000);
    await next.close();
    await sim.sleep(65_000);
    runs.offer(member, options);
    await sim.sleep(1000);
    expect(runs.steps).to.eql([20, 20]);
  }),
);

describe('The machine of the schedules', () => {
  function opened() {
    const machine = new ScheduleMachine();
    const context = Object.assign(contextFor(machine), { tokenFloor: 1 });
    const apply = (command) =>
      machine.apply(scheduleCommand.encode({ schedule: 's', runner: 'r', ...command }), context);
    const none = {
      timetable: 't',
      dueAt: 0,
      doneUntil: 0,
      attendedSince: 0,
      edition: 0,
      isRollCall: false,
      validUntil: Infinity,
    };
    const claim = (fields) => claimAnswer.decode(apply({ ...none, ...fields, type: 'claim' }));
    return { machine, context, apply, claim };
  }

  it('grants no choice that is early, out of date or has waited too long', () => {
    const { context, claim } = opened();
    const choice = { ...claim(), dueAt: context.time + 1000, validUntil: context.time + 2000 };
    expect(claim(choice).type).to.equal('idle');
    context.time += 2000;
    for (const field of ['doneUntil', 'attendedSince', 'edition', 'validUntil'])
      expect(claim({ ...choice, [field]: choice[field] - 1 }).type, field).to.equal('idle');
    expect(claim(choice).type).to.equal('granted');
  });

  it('keeps its runs, tokens and size in a snapshot, and needs room only for a new schedule', () => {
    const { machine, context, apply, claim } = opened();
    const idle = claim();
    const { token } = claim({ ...idle, dueAt: (context.time += 1000) });
    context.limit = 0;
    expect(claim({ runner: 'other' }).type).to.equal('busy');
    expect(() => claim({ schedule: 'new' })).to.throw(/at its limit/);
    const copy = restored(new ScheduleMachine(), machine.snapshot());
    expect([copy.heldBytes, ...copy.snapshot()]).to.eql([machine.heldBytes, ...machine.snapshot()]);
    expect(BigInt(claim().token)).to.equal(BigInt(token) + 1n);
    machine.sessionEnded(context);
    expect([apply({ type: 'delete' }), machine.heldBytes]).to.eql([true, 0]);
  });
});
