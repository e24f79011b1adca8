import { expect } from 'chai';
import { GroupChecker } from '../../../lib/simulation/index.js';
import { byAge, inbox, join, oneView, rejection, simulated, tracked } from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';

const isOrder = (packet) => packet.header('SEQUENCER')?.type === 'order';

describe('SEQUENCER', () => {
  async function ordersOn(sim, stack) {
    const channels = await sim.cluster(stack, [...'ABCD']);
    const inboxes = channels.map(inbox);
    Object.assign(sim.network, { loss: 0.1, delayMs: [0.1, 5] });
    for (let round = 0; round < 50; round++)
      await Promise.all([...channels.map((c) => c.send(`${c.name}${round}`)), sim.sleep(1)]);
    await sim.until(() => inboxes.every(({ length }) => length === 200));
    return new Set(inboxes.map(String)).size;
  }

  it(
    'gives all members one order, where they would otherwise differ',
    simulated(async (sim) => {
      expect(await ordersOn(sim, 'udp')).to.be.above(1);
      expect(await ordersOn(sim, 'sequencer')).to.equal(1);
    }),
  );

  it(
    'loses and repeats nothing when the sequencer dies having told one member of one message',
    simulated(async (sim) => {
      const [a, b, c] = byAge(await sim.cluster('sequencer'));
      const inboxes = [b, c].map(inbox);
      let told = 0;
      sim.intercept(
        (packet) => packet.from === a.name && isOrder(packet) && (packet.to === c.name || told++ > 0),
      );
      for (const text of ['m1', 'm2']) await Promise.all([c.send(text), sim.sleep(3)]);
      expect(inboxes).to.eql([['m1'], []]);
      sim.crash(a);
      await oneView(sim, [b, c]);
      await Promise.all([c.send('m3'), sim.sleep(5)]);
      expect(inboxes).to.eql(Array(2).fill(['m1', 'm2', 'm3']));
    }),
  );

  it(
    'skips the place of a message that died with its sender and the sequencer',
    simulated(async (sim) => {
      const [a, b, c, d] = byAge(await sim.cluster('sequencer', [...'ABCD']));
      const inboxes = [c, d].map(inbox);
      sim.intercept((packet) => packet.from === b.name && packet.to !== a.name && packet.count > 0);
      await Promise.all([b.send('lost'), sim.sleep(3)]);
      await Promise.all([d.send('second'), sim.sleep(3)]);
      await Promise.all([c.send('third'), sim.sleep(3)]);
      expect(inboxes).to.eql([[], []]);
      for (const victim of [a, b]) sim.crash(victim);
      await oneView(sim, [c, d]);
      expect(inboxes).to.eql(Array(2).fill(['second', 'third']));
    }),
  );

  it(
    'holds a sender back until its own messages have been ordered',
    simulated(async (sim) => {
      const channels = byAge(await sim.cluster(stackWith('sequencer', { SEQUENCER: { window_size: 8000 } })));
      const checker = new GroupChecker();
      for (const channel of channels) checker.watch(channel);
      const stop = sim.intercept(isOrder);
      const sends = [];
      while (sends.length < 20)
        await sim.sleep(1, sends.push(tracked(checker.send(channels[1], { bytes: 1000 }))));
      expect(sends.filter(({ settled }) => settled)).to.have.length(5);
      stop();
      await sim.until(() => checker.isSettled(channels));
      checker.verify({ totalOrder: true });
    }),
  );

  it(
    'gets from the sequencer what a sender cannot get through',
    simulated(async (sim) => {
      const [a, b, c] = byAge(await sim.cluster('sequencer'));
      const texts = inbox(b);
      sim.cut(c, b);
      await Promise.all([c.send('around'), sim.sleep(5)]);
      await Promise.all([a.send('next'), sim.sleep(300)]);
      expect(texts).to.eql(['around', 'next']);
    }),
  );

  it(
    'refuses a member that lacks it',
    simulated(
      async (sim) => {
        await sim.cluster('sequencer', ['A']);
        expect((await rejection(join(sim, 'udp', 'B'))).message).to.include(
          'runs [FRAG, SEQUENCER, STATE_TRANSFER]',
        );
      },
      { runs: 1, errors: /same stack/ },
    ),
  );
});
