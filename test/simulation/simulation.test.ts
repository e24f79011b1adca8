import { expect } from 'chai';
import { Counter, defineLayer } from '../../lib/index.js';
import { GroupChecker, simulate } from '../../lib/simulation/index.js';
import { inbox, oneView, rejection } from '../support/sim.js';
import { stackWith, withLayer } from '../support/stacks.js';

describe('the simulator', () => {
  const runWith = (seed) =>
    simulate({ seed }, async (sim) => {
      const [a, b] = await sim.cluster('raft');
      Object.assign(sim.network, { loss: 0.1, duplication: 0.1, reordering: 0.1 });
      for (let round = 0; round < 50; round++) await new Counter(b, 'c').add(1);
      await sim.restart(a);
      await sim.sleep(3000);
      return { fingerprint: sim.fingerprint, logs: sim.logs };
    });

  it('gives the same run for the same seed, and another for another', async () => {
    const first = await runWith(7);
    expect(await runWith(7)).to.eql(first);
    expect((await runWith(8)).fingerprint).not.to.equal(first.fingerprint);
  });

  it('cuts one direction only', () =>
    simulate({ seed: 1 }, async (sim) => {
      const [a, b] = await sim.cluster('tcp', ['A', 'B']);
      const [atA, atB] = [inbox(a), inbox(b)];
      sim.cut(a, b);
      await Promise.all([a.send('from A'), b.send('from B'), sim.sleep(1000)]);
      expect([atA, atB]).to.eql([['from A', 'from B'], ['from B']]);
      sim.heal();
      await sim.sleep(10);
      expect(atB).to.eql(['from B', 'from A']);
    }));

  it("passes on the scenario's error, and names the seed of one that never ends", async () => {
    expect(
      (await rejection(simulate({ seed: 1 }, () => Promise.reject(new Error('mine'))))).message,
    ).to.equal('mine');
    expect((await rejection(simulate({ seed: 9 }, () => new Promise(() => {})))).message).to.include(
      'seed 9',
    );
  });
});

describe('the group checker', () => {
  /** Runs three members, of which B has a layer that mistreats the second message, and then kills A. */
  const checkWith = (mistreat) =>
    simulate({ seed: 1 }, async (sim) => {
      let seen = 0;
      const faulty = defineLayer({ name: 'FAULTY' }, (stack) => ({
        up: (message) => (stack.name === 'B' && ++seen === 2 ? mistreat(stack, message) : stack.up(message)),
      }));
      const stack = withLayer(stackWith('tcp', {}), 'FRAG', { protocol: 'FAULTY' });
      const channels = await sim.cluster(stack, undefined, { layers: [faulty] });
      const checker = new GroupChecker();
      for (const channel of channels) checker.watch(channel);
      for (let sent = 0; sent < 2; sent++)
        await Promise.all([checker.send(channels[0], { bytes: 9 }), sim.sleep(5)]);
      sim.crash(channels[0]);
      await oneView(sim, channels.slice(1));
      checker.verify();
    });

  it('passes a sound run', () => checkWith((stack, message) => stack.up(message)));

  for (const [fault, mistreat, message] of [
    ['lost last message', () => {}, 'the multicasts from view'],
    ['duplicate', (stack, m) => [m, m].forEach((copy) => stack.up(copy)), 'after #2'],
    [
      'damaged payload',
      (stack, m) => stack.up({ ...m, payload: Buffer.from(m.payload).fill(0, 12) }),
      'damaged',
    ],
  ]) {
    it(`catches a ${fault}`, async () => {
      expect((await rejection(checkWith(mistreat))).message).to.include(message);
    });
  }

  for (const [fate, lost] of [
    ['all arrive', 0],
    ['the first is lost', 1],
    ['the last is lost', 2],
  ]) {
    it(`${lost ? 'never settles' : 'settles'} if, of the messages to one member, ${fate}`, () =>
      simulate({ seed: 1 }, async (sim) => {
        let seen = 0;
        const lossy = defineLayer({ name: 'LOSSY' }, (stack) => ({
          up: (message) => void (++seen === lost || stack.up(message)),
        }));
        const stack = withLayer(stackWith('tcp', {}), 'FRAG', { protocol: 'LOSSY' });
        const channels = await sim.cluster(stack, ['A', 'B'], { layers: [lossy] });
        const checker = new GroupChecker();
        for (const channel of channels) checker.watch(channel);
        const to = channels[1].status().self;
        for (let sent = 0; sent < 2; sent++)
          await Promise.all([checker.send(channels[0], { to }), sim.sleep(5)]);
        expect(checker.isSettled(channels)).to.equal(!lost);
      }));
  }
});
