import { deflateRawSync } from 'node:zlib';
import { expect } from 'chai';
import { defineLayer } from '../../../lib/index.js';
import { recorded, simulated } from '../../support/sim.js';
import { stackWith, withLayer } from '../../support/stacks.js';

const compressing = withLayer(stackWith('tcp', {}), 'FRAG', { protocol: 'COMPRESS' });

describe('COMPRESS', () => {
  it(
    'shrinks what it can, and leaves the rest alone',
    simulated(
      async (sim) => {
        const [a, b] = await sim.cluster(compressing, ['A', 'B']);
        const received = recorded(b, 'message');
        const packets = [];
        sim.intercept(
          (packet) =>
            packet.count > 0 &&
            void packets.push([packet.bytes < 10_000, packet.header('COMPRESS') !== undefined]),
        );
        const payloads = [Buffer.alloc(500_000, 'ab'), sim.random.bytes(20_000), Buffer.alloc(100)];
        for (const payload of payloads) await Promise.all([a.send(payload), sim.sleep(5)]);
        expect(received.map(({ payload }, place) => payload.equals(payloads[place]))).to.eql([
          true,
          true,
          true,
        ]);
        expect(packets).to.eql([
          [true, true],
          [false, false],
          [true, false],
        ]);
      },
      { runs: 1 },
    ),
  );

  it(
    'drops a payload that inflates past its stated size',
    simulated(
      async (sim) => {
        const swap = defineLayer({ name: 'SWAP' }, (stack) => ({
          down: (message) =>
            stack.down(
              message.count > 0 ? { ...message, payload: deflateRawSync(Buffer.alloc(5_000_000)) } : message,
            ),
        }));
        const [a, b] = await sim.cluster(withLayer(compressing, 'FRAG', { protocol: 'SWAP' }), ['A', 'B'], {
          layers: [swap],
        });
        const received = recorded(b, 'message');
        await Promise.all([a.send(Buffer.alloc(1000)), sim.sleep(5)]);
        expect([received, b.status().dropped, b.status().ready]).to.eql([[], 1, true]);
        expect(sim.logs.at(-1).message).to.include('inflates past');
      },
      { runs: 1 },
    ),
  );
});
