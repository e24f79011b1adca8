import { expect } from 'chai';
import { simulated } from '../../support/sim.js';

/** The sizes of the frames in which 20 MB of messages travel. */
async function frameSizes(sim, { bytesPerMs, properties, isMulticast = true }) {
  const [sender, receiver] = await sim.cluster('tcp', ['A', 'B'], { properties });
  sim.network.bytesPerMs = bytesPerMs;
  const sizes = [];
  sim.intercept((packet) => void (packet.count > 0 && sizes.push(packet.bytes)));
  let received = 0;
  receiver.on('message', () => received++);
  const options = isMulticast ? {} : { to: receiver.status().self };
  const payload = Buffer.alloc(10_000);
  for (let sent = 0; sent < 2000; sent++) await sender.send(payload, options);
  await sim.until(() => received === 2000);
  return sizes;
}

describe('batches', () => {
  const FAST = 1_000_000;
  const once = (scenario) => simulated(scenario, { runs: 1 });

  it(
    'grow once multicasts have flowed fast',
    once(async (sim) => {
      const sizes = await frameSizes(sim, { bytesPerMs: FAST });
      expect(sizes[0]).to.be.below(61_000);
      expect(Math.max(...sizes)).to.be.within(200_000, 251_000);
    }),
  );

  for (const [when, settings] of Object.entries({
    'on a slow link': { bytesPerMs: 10_000 },
    'for one member': { bytesPerMs: FAST, isMulticast: false },
    'if frag_size is set': { bytesPerMs: FAST, properties: { frag_size: 60_000 } },
  }))
    it(
      `keep their size ${when}`,
      once(async (sim) => expect(Math.max(...(await frameSizes(sim, settings)))).to.be.below(61_000)),
    );
});
