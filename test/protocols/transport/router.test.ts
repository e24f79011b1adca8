import { expect } from 'chai';
import { defineLayer } from '../../../lib/index.js';
import { variantCodec } from '../../../lib/wire/codec.js';
import { layerIdOf } from '../../../lib/wire/message.js';
import { routerHeader } from '../../../protocols/transport/routing/router.js';
import { exchange, setRoundTrip } from '../../support/networks.js';
import { memberOf, simulated } from '../../support/sim.js';
import { stackWith, withLayer } from '../../support/stacks.js';

const codec = variantCodec(routerHeader);

/** Three members, and the handle of a layer just above the transport at the first. */
async function clusterWithHandle(sim) {
  const handles = new Map();
  const layer = defineLayer({ name: 'HANDLE', requires: ['transport'] }, (stack) => ({
    start: () => void handles.set(stack.name, stack),
  }));
  const stack = withLayer(stackWith('tcp', {}), 'TCP', { protocol: 'HANDLE' });
  const channels = await sim.cluster(stack, undefined, { layers: [layer] });
  return { channels, handles };
}

describe("the transport's router", () => {
  it(
    'follows the round trip up and down, and takes neither a stall nor a cut for distance',
    simulated(async (sim) => {
      const { channels, handles } = await clusterWithHandle(sim);
      const estimate = () => handles.get('A').service('transport').roundTripMs(memberOf(channels[1]));
      const highestDuring = async (durationMs) => {
        let highest = 0;
        for (const end = sim.now + durationMs; sim.now < end; await sim.sleep(50))
          highest = Math.max(highest, estimate());
        return highest;
      };
      await sim.sleep(3000);
      sim.stall('B', 3000);
      expect(await highestDuring(8000)).to.be.below(50);
      sim.isolate('B');
      await sim.sleep(3000);
      sim.heal();
      expect(await highestDuring(5000)).to.be.below(50);
      setRoundTrip(sim, 1500);
      await sim.sleep(4000);
      expect(estimate()).to.be.closeTo(1500, 10);
      setRoundTrip(sim, 1);
      await sim.sleep(6000);
      expect(estimate()).to.be.below(5);
    }),
  );

  it(
    'drops a malformed header, and takes no estimate from a wild one',
    simulated(async (sim) => {
      const { channels, handles } = await clusterWithHandle(sim);
      const [a, b, c] = channels.map(memberOf);
      const relay = { type: 'relay', origin: c, target: b, isMulticast: false, hops: 0, idleTicks: 0 };
      const chain = (header, above) => ({
        layerId: layerIdOf('TCP'),
        version: 1,
        body: Buffer.isBuffer(header) ? header : codec.encode(header),
        above,
      });
      for (const headers of [
        chain(Buffer.of(99)),
        chain(relay, chain(relay)),
        chain({ ...relay, origin: { ...c, id: 'new', address: { ...c.address, port: 70_000 } } }),
        chain({ ...relay, target: { ...c, id: 'new', address: { ...c.address, port: 70_000 } } }),
        ...[NaN, Infinity].map((sentAt) => chain({ type: 'pong', sentAt, via: '' })),
      ])
        handles.get('A').down({ sender: a, to: b, lane: 'urgent', count: 0, headers, payload: Buffer.of() });
      await sim.sleep(1000);
      expect(channels[1].status().dropped).to.equal(4);
      expect(handles.get('B').service('transport').roundTripMs(a)).to.be.within(0, 5);
      await exchange(sim, channels);
    }),
  );
});
