import { expect } from 'chai';
import { UNREAD_OVERHEAD_BYTES } from '../../lib/channel/message-stream.js';
import { defineLayer, limits } from '../../lib/index.js';
import { BatchReader, BatchWriter } from '../../lib/wire/batch.js';
import { inbox, recorded, rejection, simulated } from '../support/sim.js';

const MEGABYTE = Buffer.alloc(1_000_000);
const once = (scenario) => simulated(scenario, { runs: 1 });

async function drain(stream, each = () => {}) {
  const texts = [];
  for await (const message of stream) {
    texts.push(message.payload.toString('utf8', 0, 10));
    await each(message, texts.length);
  }
  return texts;
}

describe('channel.messages()', () => {
  it(
    'yields the messages from its creation until the close',
    once(async (sim) => {
      const [a, b] = await sim.cluster('tcp', ['A', 'B']);
      await Promise.all([a.send('before'), sim.sleep(5)]);
      const [stream, abandoned] = [b.messages(), b.messages()];
      await Promise.all([a.send('one'), a.send('two'), sim.sleep(5)]);
      await abandoned.return();
      await b.close();
      expect([await drain(stream), await drain(abandoned)]).to.eql([['one', 'two'], []]);
    }),
  );

  it(
    'throws when its signal aborts',
    once(async (sim) => {
      const [a] = await sim.cluster('tcp', ['A']);
      const controller = new AbortController();
      const loop = rejection(drain(a.messages({ signal: controller.signal })));
      controller.abort();
      expect((await loop).code).to.equal('ABORTED');
    }),
  );

  for (const reader of ['another member', 'the sender']) {
    it(
      `slows the sender down to a slow reader at ${reader}`,
      once(async (sim) => {
        const [a, b] = await sim.cluster('tcp', ['A', 'B']);
        let [sent, mostBehind] = [0, 0];
        const loop = drain((reader === 'the sender' ? a : b).messages(), (_, read) => {
          mostBehind = Math.max(mostBehind, sent - read);
          return sim.sleep(50);
        });
        for (; sent < 150; sent++) await a.send(MEGABYTE);
        await Promise.all([a.close(), b.close()]);
        expect(await loop).to.have.length(150);
        expect(mostBehind).to.be.below(40);
      }),
    );
  }

  it(
    'ends with an error, and costs nobody their place in the view, when it is not read',
    once(async (sim) => {
      const [a, b] = await sim.cluster('tcp', ['A', 'B']);
      const views = recorded(a, 'view');
      const stream = b.messages();
      for (let sent = 0; sent < 150; sent++) await a.send(MEGABYTE);
      let read = 0;
      expect((await rejection(drain(stream, () => read++))).code).to.equal('OVERLOADED');
      expect([read, views]).to.eql([
        Math.floor(limits.waitingBytes / (1_000_000 + UNREAD_OVERHEAD_BYTES)),
        [],
      ]);
    }),
  );

  it(
    'does not deadlock two readers that each await a reply to the other',
    once(async (sim) => {
      const channels = await sim.cluster('tcp', ['A', 'B']);
      const answered = [0, 0];
      const views = recorded(channels[0], 'view');
      const loops = channels.map((channel, side) =>
        drain(channel.messages(), async ({ sender, payload }) => {
          if (payload[0] === 0) await channel.send(Buffer.alloc(1_000_000, 1), { to: sender });
          else answered[side]++;
        }),
      );
      await Promise.all(
        channels.flatMap((channel) => {
          const to = channel.view.members.find(({ name }) => name !== channel.name);
          return Array.from({ length: 40 }, () => channel.send(MEGABYTE, { to }));
        }),
      );
      await sim.until(() => answered.every((count) => count === 40));
      expect(views).to.eql([]);
      await Promise.all([...channels.map((channel) => channel.close()), ...loops]);
    }),
  );

  it(
    'holds a flood to the pace of several very slow readers, and has nobody excluded',
    once(async (sim) => {
      const [a, b] = await sim.cluster('tcp', ['A', 'B']);
      const views = recorded(a, 'view');
      let [sent, read] = [0, 0];
      for (let loop = 0; loop < 3; loop++)
        void drain(b.messages(), (_, count) => sim.sleep(100, (read = count)));
      for (; sim.now < 120_000; sent++) await a.send(Buffer.alloc(10_000));
      expect([views, (sent - read) * 10_000 < 22_000_000]).to.eql([[], true]);
    }),
  );
});

describe('a message of a kind that this release does not know', () => {
  it(
    'is skipped and counted, and the rest of its batch is delivered',
    once(async (sim) => {
      const newerRelease = defineLayer({ name: 'NEWER' }, (stack) => ({
        down(message) {
          const [reader, writer] = [new BatchReader(message.payload), new BatchWriter(Infinity)];
          for (let bytes; (bytes = reader.next());)
            writer.add(`${bytes}` === 'new' ? 200 : reader.tag, bytes);
          stack.down({ ...message, payload: writer.take() });
        },
      }));
      const stack = { extends: 'tcp', protocols: [{ protocol: 'NEWER' }] };
      const [a, b] = await sim.cluster(stack, ['A', 'B'], { layers: [newerRelease] });
      const texts = inbox(b);
      await Promise.all([a.send('one'), a.send('new'), a.send('two'), sim.sleep(50)]);
      expect([texts, b.status().dropped]).to.eql([['one', 'two'], 1]);
    }),
  );
});
