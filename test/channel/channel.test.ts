import { expect } from 'chai';
import { Counter, defineLayer, limits, option } from '../../lib/index.js';
import { inbox, join, memberOf, recorded, rejection, simulated, tracked } from '../support/sim.js';
import { stackWith, withLayer } from '../support/stacks.js';

const once = (scenario, options = {}) => simulated(scenario, { runs: 1, ...options });

describe('Channel', () => {
  it(
    'sends to all, itself included, or to one',
    once(async (sim) => {
      const [a, b, c] = await sim.cluster('tcp');
      const seen = [a, b, c].map((channel) => recorded(channel, 'message'));
      await a.send('all');
      await sim.sleep(5);
      await a.send(new Uint8Array([98]), { to: memberOf(b) });
      await a.send('', { to: memberOf(a) });
      await sim.sleep(5);
      expect(
        seen.map((messages) => messages.map((m) => [m.sender.name, m.multicast, String(m.payload)])),
      ).to.eql([
        [
          ['A', true, 'all'],
          ['A', false, ''],
        ],
        [
          ['A', true, 'all'],
          ['A', false, 'b'],
        ],
        [['A', true, 'all']],
      ]);
    }),
  );

  it(
    "packs a turn's sends into size-capped messages, and lets no timer delay a lone one",
    once(async (sim) => {
      const [a, b] = await sim.cluster('tcp', ['A', 'B']);
      const counts = [];
      sim.intercept((packet) => packet.count > 0 && void counts.push(packet.count));
      for (let sent = 0; sent < 1000; sent++) void a.send(Buffer.alloc(95));
      await sim.sleep(10);
      expect(counts).to.eql([600, 400]);

      const texts = inbox(b);
      await a.send('lone');
      await sim.sleep(0.6);
      expect(texts).to.eql(['lone']);
    }),
  );

  it(
    'is safe from a sender or a listener that changes a buffer',
    once(async (sim) => {
      const [a, b] = await sim.cluster('tcp', ['A', 'B']);
      const texts = inbox(b);
      a.on('message', ({ payload }) => payload.fill('!'));
      const stop = sim.intercept((packet) => packet.count > 0);
      const buffer = Buffer.from('first');
      void a.send(buffer);
      buffer.fill('?');
      await sim.sleep(5);
      stop();
      await sim.sleep(200);
      expect(texts).to.eql(['first']);
    }),
  );

  it(
    "is safe from a listener that reorders a view's members",
    once(async (sim) => {
      const a = await sim.open('tcp', { name: 'A' });
      a.on('view', (view) => view.members.reverse());
      await a.connect();
      const b = await join(sim, 'tcp', 'B');
      const c = await join(sim, 'tcp', 'C');
      await b.close();
      await sim.sleep(5);
      expect(c.view.members).to.eql([a, c].map(memberOf));
    }),
  );

  it(
    'holds sends that are made while it connects',
    once(async (sim) => {
      const a = await sim.open('tcp', { name: 'A' });
      const texts = inbox(a);
      expect((await rejection(a.send('too early'))).code).to.equal('NOT_CONNECTED');
      await Promise.all([a.connect(), a.send('early')]);
      await sim.sleep(1);
      expect(texts).to.eql(['early']);
    }),
  );

  it(
    'refuses bad arguments, and sends nothing',
    once(async (sim) => {
      const [a, b] = await sim.cluster('tcp', ['A', 'B']);
      const texts = inbox(a);
      const gone = memberOf(b);
      await b.close();
      await sim.sleep(5);
      for (const [call, code, message] of [
        [() => a.send({ text: 'hi' }), 'BAD_ARGUMENT', 'JSON.stringify'],
        [() => a.send('hi', { to: undefined }), 'BAD_ARGUMENT', 'Leave it out'],
        [() => a.send('hi', { to: 'B' }), 'BAD_ARGUMENT', 'member from the view'],
        [() => a.send('hi', gone), 'BAD_ARGUMENT', 'no option "id"'],
        [() => a.send('hi', { timeout: '5s' }), 'BAD_ARGUMENT', 'milliseconds'],
        [() => a.send('hi', { signal: AbortSignal.abort() }), 'ABORTED', 'already'],
        [() => a.send('hi', { to: gone }), 'NOT_A_MEMBER', 'B is not'],
        [() => a.ready(5000), 'BAD_ARGUMENT', 'must be an object'],
        [() => sim.open('tcp', { name: 'C', logger: console }), 'BAD_ARGUMENT', 'pino'],
        [() => a.connect(), 'BAD_ARGUMENT', 'connects once'],
        [() => sim.open('tcp', { name: 'C', propertys: {} }), 'BAD_ARGUMENT', 'Did you mean "properties"'],
        [() => sim.open('tcp', { name: '' }), 'BAD_ARGUMENT', '1 to 255 bytes'],
        [async () => new Counter(a, 'hits'), 'MISSING_SERVICE', '"raft"'],
      ]) {
        const error = await rejection(call());
        expect(error.code, String(call)).to.equal(code);
        expect(error.message).to.include(message);
      }
      await sim.sleep(5);
      expect(texts).to.eql([]);
    }),
  );

  it(
    'warns of a property that fills nothing',
    once(async (sim) => {
      await sim.open('raft', { name: 'A', properties: { datadir: 'here' } });
      expect(sim.logs.map(({ message }) => message).join()).to.include('Did you mean "data_dir"');
    }),
  );

  it(
    'withdraws a waiting send on timeout or abort, and caps what waits',
    once(async (sim) => {
      const [a, b] = await sim.cluster(stackWith('tcp', { NAKACK: { window_size: 1000 } }), ['A', 'B']);
      const lengths = recorded(b, 'message');
      sim.stall(b, 1000);
      await Promise.all([a.send(Buffer.alloc(2000)), sim.sleep(1)]);
      const controller = new AbortController();
      const withdrawn = [a.send('1', { timeout: 50 }), a.send('22', { signal: controller.signal })].map(
        rejection,
      );
      const kept = a.send('333');
      controller.abort();
      expect((await Promise.all(withdrawn)).map(({ code }) => code)).to.eql(['TIMEOUT', 'ABORTED']);

      const large = Buffer.alloc(limits.waitingBytes / 4);
      const sends = [1, 2, 3, 4].map(() => tracked(a.send(large, { timeout: 10 })));
      await sim.sleep(20);
      expect(sends.map(({ error }) => error.code)).to.eql(['TIMEOUT', 'TIMEOUT', 'TIMEOUT', 'OVERLOADED']);
      await kept;
      await sim.sleep(10);
      expect(lengths.map(({ payload }) => payload.length)).to.eql([2000, 3]);
    }),
  );

  it(
    'closes at any moment of connecting, and holds nothing afterwards',
    simulated(
      async (sim) => {
        await join(sim, 'raft', 'A');
        const b = await sim.open('raft', { name: 'B' });
        const closes = recorded(b, 'close');
        const connecting = tracked(b.connect());
        await sim.sleep(sim.random.fraction() * 40);
        await Promise.all([b.close(), b.close()]);
        await sim.sleep(1);
        expect([connecting.settled, connecting.error?.code ?? 'CLOSED']).to.eql([true, 'CLOSED']);
        expect([sim.handles(b), closes.length]).to.eql([0, 1]);
        expect((await rejection(b.send('late'))).code).to.equal('CLOSED');
      },
      { runs: 40 },
    ),
  );
});

describe("a user's layer", () => {
  const stackOf = (layer) => withLayer(stackWith('tcp', {}), 'FRAG', layer);

  it(
    'is refused on opening if its header has an unknown type',
    once(async (sim) => {
      const layers = [defineLayer({ name: 'STAMP', header: { stamp: { ttl: 'integer' } } }, () => ({}))];
      const error = await rejection(sim.open(stackOf({ protocol: 'STAMP' }), { name: 'A', layers }));
      expect(error.message).to.include('integer');
    }),
  );

  it(
    'gets its options checked, and its header carried',
    once(async (sim) => {
      const seen = [];
      const stamp = defineLayer(
        {
          name: 'STAMP',
          options: { ttl: option.duration().default(1) },
          header: { stamp: { ttl: 'int' } },
          requires: ['membership'],
        },
        (stack, { ttl }) => ({
          down: (message) => stack.down(message, { type: 'stamp', ttl }),
          up(message, header) {
            seen.push([stack.name, message.count, header.ttl]);
            stack.up(message);
          },
        }),
      );
      const [a, b] = await sim.cluster(stackOf({ protocol: 'STAMP', ttl: '2s' }), ['A', 'B'], {
        layers: [stamp],
      });
      const texts = inbox(b);
      await Promise.all([a.send('one'), a.send('two'), sim.sleep(5)]);
      expect(seen).to.eql([
        ['A', 2, 2000],
        ['B', 2, 2000],
      ]);
      expect(texts).to.eql(['one', 'two']);

      const error = await rejection(
        sim.open(stackOf({ protocol: 'STAMP', tll: 1 }), { name: 'C', layers: [stamp] }),
      );
      expect(error.message).to.include('Did you mean ttl');

      // A member without the layer cannot make sense of the message, and must not deliver it.
      const plain = await join(sim, 'tcp', 'C');
      const plainTexts = inbox(plain);
      await sim.sleep(5);
      await Promise.all([a.send('three'), sim.sleep(5)]);
      expect([plainTexts, plain.status().dropped]).to.eql([[], 1]);
    }),
  );

  it(
    'stops its member, and not the process, when it throws',
    once(
      async (sim) => {
        const fragile = defineLayer({ name: 'FRAGILE' }, (stack) => ({
          up(message) {
            if (stack.name === 'B') throw new Error('oops');
            stack.up(message);
          },
        }));
        const [a, b] = await sim.cluster(stackOf({ protocol: 'FRAGILE' }), ['A', 'B'], { layers: [fragile] });
        const errors = recorded(b, 'error');
        await a.send('hello');
        await sim.until(() => a.view.members.length === 1, { timeout: 300 });
        expect(errors.map(({ code, cause }) => [code, cause.message])).to.eql([['INVARIANT_BROKEN', 'oops']]);
        expect(sim.handles(b)).to.equal(0);
      },
      { errors: /oops/ },
    ),
  );

  it(
    'can be closed at any moment of its connect, even while it looks up its own address',
    simulated(async (sim) => {
      for (const stack of ['udp', 'raft']) {
        for (let delayMs = 0; delayMs < 10; delayMs += 0.001 + delayMs / 2) {
          const channel = await sim.open(stack, { name: 'A' });
          const connecting = channel.connect().catch(({ code }) => expect(code).to.equal('CLOSED'));
          await sim.sleep(delayMs);
          await Promise.all([channel.close(), connecting]);
          expect(sim.handles('A')).to.equal(0);
        }
      }
    }),
  );
});
