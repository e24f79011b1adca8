import { expect } from 'chai';
import { oneView, simulated } from '../support/sim.js';

describe('GMS', () => {
  for (const [stack, properties] of [
    ['tcp', {}],
    ['udp', { mcast_addr: '239.1.1.1' }],
  ]) {
    it(
      `brings 100 members into one view on ${stack}, and again after a split`,
      simulated(
        async (sim) => {
          const names = Array.from({ length: 100 }, (_, index) => `m${index}`);
          const hosts =
            stack === 'tcp'
              ? { hosts: '127.0.0.1:7800,127.0.0.1:7801,127.0.0.1:7899' }
              : { hosts: undefined };
          const channels = await sim.cluster(stack, names, { properties: { ...hosts, ...properties } });
          expect(sim.now).to.be.below(3000);
          expect(channels[0].view.number).to.be.below(15);
          const sides = [channels.slice(0, 60), channels.slice(60)];
          sim.partition(...sides);
          await Promise.all(sides.map((side) => oneView(sim, side, 10_000)));
          sim.heal();
          await oneView(sim, channels, 5000);
        },
        { runs: 1 },
      ),
    );
  }
});
