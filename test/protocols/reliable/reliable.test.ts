import { expect } from 'chai';
import { limits } from '../../../lib/index.js';
import { GroupChecker } from '../../../lib/simulation/index.js';
import {
  inbox,
  join,
  memberOf,
  namesIn,
  oneView,
  recorded,
  rejection,
  simulated,
  tracked,
} from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';

const smallWindows = stackWith('tcp', { NAKACK: { window_size: '10K' }, UNICAST: { window_size: '10K' } });
const numbers = (count) => Array.from({ length: count }, (_, index) => String(index + 1));

async function sendApart(sim, channel, texts, options = {}) {
  for (const text of texts) await Promise.all([channel.send(text, options), sim.sleep(0.02)]);
}

for (const [layer, kind] of [
  ['NAKACK', 'multicasts'],
  ['UNICAST', 'unicasts'],
]) {
  const optionsFor = (channel) => (kind === 'unicasts' ? { to: memberOf(channel) } : {});

  describe(`reliable ${kind}`, () => {
    for (const [count, lost] of [
      [5, 5],
      [1, 1],
      [5, 2],
    ]) {
      it(
        `repairs message ${lost} of ${count} within 100 ms, with nothing sent after`,
        simulated(async (sim) => {
          const [a, b] = await sim.cluster('tcp');
          const texts = inbox(b);
          const stop = sim.intercept(
            (packet) => packet.to === 'B' && packet.count > 0 && packet.header(layer)?.seq === lost,
          );
          await sendApart(sim, a, numbers(count), optionsFor(b));
          stop();
          expect(texts).not.to.include(String(lost));
          await sim.sleep(100);
          expect(texts).to.eql(numbers(count));
        }),
      );
    }

    it(
      'delivers once and in order through loss, duplication and reordering',
      simulated(async (sim) => {
        const [a, b] = await sim.cluster(smallWindows);
        const texts = inbox(b);
        Object.assign(sim.network, { loss: 0.2, duplication: 0.2, reordering: 0.2 });
        await sendApart(sim, a, numbers(500), optionsFor(b));
        await sim.until(() => texts.length >= 500);
        await sim.sleep(1000);
        expect(texts).to.eql(numbers(500));
      }),
    );

    it(
      'falls silent once all is acknowledged',
      simulated(async (sim) => {
        const [a, b] = await sim.cluster('tcp');
        await sendApart(sim, a, numbers(10), optionsFor(b));
        await sim.sleep(300);
        let packets = 0;
        sim.intercept((packet) => packet.header(layer) && void packets++);
        await sim.sleep(5000);
        expect(packets).to.equal(0);
      }),
    );

    async function blockedByC(sim) {
      const channels = await sim.cluster(smallWindows);
      const [a, , c] = channels;
      let bytesToC = 0;
      sim.intercept((packet) => {
        if (packet.to === 'C' && packet.count > 0) bytesToC += packet.bytes;
        return packet.from === 'C' && packet.header(layer)?.type === 'ack';
      });
      const sends = [];
      for (let sent = 0; sent < 300; sent++, await sim.sleep(1))
        sends.push(tracked(a.send('x'.repeat(1000), optionsFor(c))));
      expect(sends.filter(({ settled }) => settled).length).to.be.within(5, 11);
      expect(bytesToC).to.be.below(12_000);
      return { channels, waiting: sends.filter(({ settled }) => !settled) };
    }

    it(
      'ends the sends that wait for a member once it is out of the view',
      simulated(async (sim) => {
        const { waiting } = await blockedByC(sim);
        sim.crash('C');
        await sim.sleep(1000);
        expect(waiting.every(({ settled }) => settled)).to.be.true;
        expect([...new Set(waiting.map(({ error }) => error?.code))]).to.eql([
          kind === 'unicasts' ? 'NOT_A_MEMBER' : undefined,
        ]);
      }),
    );

    it(
      'rejects the sends that wait when the channel closes',
      simulated(async (sim) => {
        const { channels, waiting } = await blockedByC(sim);
        await channels[0].close();
        expect([...new Set(waiting.map(({ error }) => error?.code))]).to.eql(['CLOSED']);
        expect(sim.handles('A')).to.equal(0);
      }),
    );

    it(
      'excludes a live member that blocks the window for 10 s',
      simulated(async (sim) => {
        const { channels, waiting } = await blockedByC(sim);
        const views = recorded(channels[1], 'view');
        await sim.sleep(9000);
        expect(views).to.eql([]);
        await sim.sleep(1500);
        expect(views[0].left.map(({ name }) => name)).to.eql(['C']);
        expect(waiting.every(({ settled }) => settled)).to.be.true;
      }),
    );

    it(
      'repairs a long outage over a slow link a window at a time, while heartbeats get through',
      simulated(
        async (sim) => {
          const roomy = { window_size: '20M' };
          const [a, b] = await sim.cluster(stackWith('tcp', { NAKACK: roomy, UNICAST: roomy }), ['A', 'B']);
          const texts = inbox(b);
          const views = recorded(b, 'view');
          const stop = sim.intercept((packet) => packet.to === 'B' && packet.count > 0);
          const all = numbers(100_200);
          for (let at = 0; at < 100_000; at += 10) {
            await Promise.all([
              ...all.slice(at, at + 10).map((text) => a.send(text, optionsFor(b))),
              sim.sleep(0.01),
            ]);
          }
          stop();
          expect(texts).to.eql([]);

          sim.network.bytesPerMs = 150;
          let resent = 0;
          let mostAhead = 0;
          sim.intercept((packet) => {
            if (packet.count === 10) mostAhead = Math.max(mostAhead, ++resent - texts.length / 10);
          });
          for (const text of all.slice(100_000))
            await Promise.all([a.send(text, optionsFor(b)), sim.sleep(50)]);
          await sim.until(() => texts.length === all.length);
          expect(texts.every((text, index) => text === all[index])).to.be.true;
          expect(mostAhead, 'repairs under way at once').to.be.at.most(1024);
          expect(views).to.eql([]);
        },
        { runs: 1 },
      ),
    );
  });
}

describe('reliable delivery', () => {
  it(
    'ignores an acknowledgement from before a split',
    simulated(async (sim) => {
      const [a, b] = await sim.cluster('tcp', ['A', 'B']);
      const texts = inbox(b);
      const oldAcks = [];
      const stopRecording = sim.intercept((packet) => {
        if ((packet.header('UNICAST') ?? packet.header('NAKACK'))?.type === 'ack') oldAcks.push(packet);
      });
      await sendApart(sim, a, ['old', 'old', 'old']);
      await sendApart(sim, a, ['old', 'old', 'old'], { to: memberOf(b) });
      await sim.sleep(200);
      stopRecording();
      expect(oldAcks).to.have.length.of.at.least(2);

      // B stops hearing A, and drops it. A hears B all along.
      const heal = sim.intercept((packet) => packet.from === 'A');
      await sim.until(() => b.view.members.length === 1);
      expect(namesIn(a)).to.eql(['A', 'B']);
      heal();
      await oneView(sim, [a, b]);

      const stopDropping = sim.intercept((packet) => packet.count > 0);
      await a.send('multicast');
      await a.send('unicast', { to: memberOf(b) });
      await sim.sleep(5);
      for (const ack of oldAcks) ack.deliver();
      await sim.sleep(5);
      stopDropping();
      await sim.sleep(500);
      expect(texts.slice(6).sort()).to.eql(['multicast', 'unicast']);

      let packets = 0;
      sim.intercept((packet) => (packet.header('UNICAST') ?? packet.header('NAKACK')) && void packets++);
      await sim.sleep(2000);
      expect(packets).to.equal(0);
    }),
  );

  it(
    'lets handlers await replies through full windows while members join and leave',
    simulated(async (sim) => {
      const [a, b, d] = await sim.cluster(smallWindows, ['A', 'B', 'D']);
      const replied = { A: 0, B: 0 };
      for (const channel of [a, b]) {
        channel.on('message', async ({ sender, multicast }) => {
          if (multicast && sender.name !== channel.name) await channel.send('r'.repeat(2000), { to: sender });
          else if (!multicast) replied[channel.name]++;
        });
      }
      sim.network.delayMs = [2, 4];
      const flood = async (channel) => {
        for (let sent = 0; sent < 1000; sent++) await channel.send('q'.repeat(20_000));
      };
      const floods = tracked(Promise.all([flood(a), flood(b)]));
      await sim.sleep(10);
      const [c] = await Promise.all([join(sim, smallWindows, 'C'), d.close()]);
      await oneView(sim, [a, b, c]);
      expect(floods.settled).to.be.false;
      await sim.until(() => replied.A === 1000 && replied.B === 1000);
    }),
  );

  it(
    'carries messages of every size around the fragment size',
    simulated(async (sim) => {
      const channels = await sim.cluster(stackWith('tcp', { FRAG: { frag_size: 1000 } }));
      const checker = new GroupChecker();
      for (const channel of channels) checker.watch(channel);
      sim.network.loss = 0.1;
      const sizes = [994, 995, 996, 1000, 1995, 1996, 50_000, 4];
      const received = recorded(channels[1], 'message');
      for (const bytes of sizes) {
        await checker.send(channels[0], { bytes });
        await checker.send(channels[0], { bytes, to: memberOf(channels[1]) });
      }
      await sim.until(() => received.length === 2 * sizes.length);
      expect(received.filter(({ multicast }) => multicast).map(({ payload }) => payload.length)).to.eql(
        sizes,
      );
      checker.verify();
    }),
  );

  it(
    'carries a message at the size limit through a view change, and refuses a larger one',
    simulated(
      async (sim) => {
        const [a, b] = await sim.cluster('tcp');
        const received = recorded(b, 'message');
        const payload = Buffer.alloc(limits.messageBytes, 'abc');
        expect((await rejection(a.send(Buffer.alloc(payload.length + 1)))).code).to.equal('TOO_LARGE');
        await a.send(payload);
        sim.crash('C');
        await oneView(sim, [a, b], 2000);
        expect(received.map((message) => message.payload.equals(payload))).to.eql([true]);
      },
      { runs: 1 },
    ),
  );

  it(
    'finishes a multicast that takes many seconds before it closes',
    simulated(
      async (sim) => {
        const [a, b] = await sim.cluster('tcp', ['A', 'B']);
        const received = recorded(b, 'message');
        sim.network.bytesPerMs = 1000;
        await a.send(Buffer.alloc(6_000_000));
        await a.close();
        expect(received).to.have.length(1);
      },
      { runs: 1 },
    ),
  );
});

describe('a payload that listeners write to', () => {
  for (const bytes of [100, 50_000, 200_000]) {
    it(
      `is repaired as it was sent, after its sender has died (${bytes} bytes)`,
      simulated(
        async (sim) => {
          const channels = await sim.cluster('tcp');
          const [a, b, c] = channels;
          const checker = new GroupChecker();
          for (const channel of channels) {
            checker.watch(channel);
            channel.on('message', ({ payload }) => payload.fill(0));
          }
          async function sendThree() {
            for (let left = 3; left > 0; left--)
              await Promise.all([checker.send(a, { bytes }), sim.sleep(1)]);
          }
          // The copies of these are dropped, so the next ones take their memory.
          await sendThree();
          await sim.sleep(300);
          sim.intercept((packet) => packet.from === 'A' && packet.to === 'C');
          await sendThree();
          await sim.sleep(10);
          const missing = checker.multicastsAt(b) - checker.multicastsAt(c);
          sim.crash('A');
          await oneView(sim, [b, c]);
          expect(missing).to.be.above(0);
          expect(checker.multicastsAt(c)).to.equal(checker.multicastsAt(b));
          checker.verify();
        },
        { runs: 2 },
      ),
    );
  }
});
