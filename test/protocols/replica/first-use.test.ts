import { expect } from 'chai';
import { Lock } from '../../../lib/index.js';
import { MAX_DEFERRED_BYTES } from '../../../protocols/replica/client/first-use.js';
import { counterAt, increment } from '../../support/consensus.js';
import { join, leaderFirst, logged, oneView, rejection, simulated, tracked } from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';

const machines = {
  list: () => ({
    items: [],
    apply(item) {
      return this.items.push(item);
    },
    query() {
      return this.items;
    },
    snapshot() {
      return this.items;
    },
    restore(items) {
      this.items = items;
    },
  }),
};
const NEW = { machines };
const OLD = {};
const listAt = (channel) => channel.machine('list');
const isForward = (packet) => packet.header('REPLICA')?.type === 'forward';

for (const [name, layer] of [
  ['raft', 'RAFT'],
  ['zab', 'ZAB'],
  ['elastic', 'RAFT'],
]) {
  describe(`a deploy that adds a machine, on ${name}`, () => {
    const isElastic = name === 'elastic';
    const stack = stackWith(name, {
      [layer]: { max_log_size: 2000, segment_size: 2000 },
      ...(isElastic && { PRIMARY: { max_voters: 3 } }),
    });
    const once = (scenario) => simulated(scenario, { runs: 1 });
    const joinAsLearner = (sim, member, code) =>
      join(sim, stack, member, { ...code, properties: isElastic ? {} : { learner: true } });

    async function deploy(sim, member, code) {
      await sim.channel(member).close();
      const channel = await join(sim, stack, member, code);
      await channel.ready();
      return channel;
    }

    it(
      'defers its calls, in order, until the last member has it, while other calls go on',
      once(async (sim) => {
        await sim.cluster(stack);
        const a = await deploy(sim, 'A', NEW);
        const error = await rejection(listAt(a).submit('late', { timeout: 500 }));
        expect(error.code).to.equal('TIMEOUT');
        expect(error.message).to.include('"list"').and.include('missing at B, C');

        const list = listAt(a);
        const calls = tracked(Promise.all([list.submit(1), list.query(), list.submit(2), list.query()]));
        const soon = { timeout: 200 };
        expect(await counterAt(a).add(1, soon)).to.equal(1);
        expect(await new Lock(a, 'lock').run(() => counterAt(a).get(soon), soon)).to.equal(1);
        await deploy(sim, 'B', NEW);
        await increment(a, 60);
        await sim.sleep(11_000);
        expect([calls.settled, await counterAt(sim.channel('C')).get()]).to.eql([false, 61]);
        expect(logged(sim)).to.match(/A command waits for .* missing at C\./);

        await deploy(sim, 'C', NEW);
        await sim.until(() => calls.settled, { timeout: 1000 });
        expect(calls.value).to.eql([1, [1], 2, [1, 2]]);
      }),
    );

    it(
      'can be rolled back before the first command has run',
      once(async (sim) => {
        await sim.cluster(stack);
        await deploy(sim, 'A', NEW);
        const b = await deploy(sim, 'B', NEW);
        expect(await listAt(b).query()).to.eql([]);
        const waiting = rejection(listAt(b).submit(1));
        await increment(b, 60);
        await deploy(sim, 'A', OLD);
        // A deferred call does not hold up the close.
        const closing = tracked(b.close());
        await sim.until(() => closing.settled, { timeout: 3000 });
        expect((await waiting).code).to.equal('CLOSED');
        expect(await counterAt(await deploy(sim, 'B', OLD)).add(1)).to.equal(61);
      }),
    );

    it(
      'waits for a learner, also before it has registered',
      once(async (sim) => {
        const [a, ...others] = await sim.cluster(stack, undefined, NEW);
        const stop = sim.intercept((packet) => packet.from === 'D' && isForward(packet));
        const d = await joinAsLearner(sim, 'D', OLD);
        await oneView(sim, [a, ...others, d]);
        const first = tracked(listAt(a).submit(1));
        expect(await counterAt(a).add(1, { timeout: 1500 })).to.equal(1);
        const why = async () => (await rejection(listAt(a).submit(0, { timeout: 1000 }))).message;
        expect(await why()).to.include('not heard from D');
        stop();
        await d.ready();
        expect(await why()).to.include('missing at D');
        expect([first.settled, await counterAt(d).get()]).to.eql([false, 1]);
        await d.close();
        await sim.until(() => first.settled, { timeout: 1000 });
        expect(await listAt(a).query()).to.eql([1]);
      }),
    );

    it(
      'takes its commands back if an old member registers while they are on their way',
      once(async (sim) => {
        const [leader, sender] = await leaderFirst(sim, await sim.cluster(stack, undefined, NEW));
        const stop = sim.intercept((packet) => packet.from === sender.name && isForward(packet));
        // More than one batch holds.
        const items = Array.from({ length: 300 }, (_, item) => item);
        const calls = items.map((item) => listAt(sender).submit(item, { idempotencyKey: `${item}` }));
        const brief = rejection(listAt(sender).submit('late', { timeout: 20_000 }));
        const read = listAt(sender).query();
        const d = await joinAsLearner(sim, 'D', OLD);
        await d.ready();
        stop();
        expect(await counterAt(sender).add(1)).to.equal(1);
        expect((await brief).code).to.equal('TIMEOUT');
        expect([await listAt(leader).query(), await counterAt(d).get()]).to.eql([[], 1]);
        await d.close();
        expect(await Promise.all(calls)).to.eql(items.map((item) => item + 1));
        expect(await read).to.eql(items);
      }),
    );

    if (isElastic) return;

    it(
      'waits for a voter that is down, until it is removed',
      once(async (sim) => {
        await sim.cluster(stack);
        await deploy(sim, 'A', NEW);
        const b = await deploy(sim, 'B', NEW);
        sim.crash('C');
        await sim.sleep(15_000);
        expect((await rejection(listAt(b).submit(0, { timeout: 2000 }))).message).to.include('missing at C');
        const first = listAt(b).submit(1);
        await b.removeVoter('C');
        expect(await first).to.equal(1);
      }),
    );

    it(
      'does not take the word of an earlier process for a member that has restarted with old code',
      once(async (sim) => {
        const channels = await sim.cluster(stack, undefined, NEW);
        const [leader, other, { name: restarted }] = await leaderFirst(sim, channels);
        sim.crash(restarted);
        const stop = sim.intercept((packet) => packet.from === restarted && isForward(packet));
        const old = await join(sim, stack, restarted, OLD);
        await oneView(sim, [leader, other, old]);
        const error = await rejection(listAt(leader).submit(1, { timeout: 2000 }));
        expect(error.message).to.include(`not heard from ${restarted}`);
        stop();
        expect(await counterAt(old).add(1)).to.equal(1);
      }),
    );
  });
}

describe('calls to a machine that is not in use yet', () => {
  it(
    'are not overtaken while a member that has just joined registers',
    simulated(async (sim) => {
      const [a, ...others] = await sim.cluster('raft', undefined, NEW);
      const stop = sim.intercept((packet) => packet.from === 'D' && isForward(packet));
      const d = await join(sim, 'raft', 'D', { ...NEW, properties: { learner: true } });
      await oneView(sim, [a, ...others, d]);
      await sim.sleep(600);
      void sim.sleep(100).then(stop);
      const first = listAt(a).submit(1);
      await counterAt(a).add(1);
      expect(await listAt(a).query(undefined, { local: true })).to.eql([1]);
      await first;
    }),
  );

  it(
    'leave room for calls to other machines',
    simulated(
      async (sim) => {
        await sim.cluster('raft');
        const a = await join(sim, 'raft', 'A', NEW);
        await a.ready();
        const large = 'x'.repeat(MAX_DEFERRED_BYTES / 9);
        const calls = Array.from({ length: 10 }, () => tracked(listAt(a).submit(large)));
        expect(await counterAt(a).add(1)).to.equal(1);
        expect(calls.map(({ error }) => error?.code)).to.eql([
          ...Array(8).fill(undefined),
          'OVERLOADED',
          'OVERLOADED',
        ]);
      },
      { runs: 1 },
    ),
  );
});
