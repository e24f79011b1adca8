import { expect } from 'chai';
import { parseAddress } from '../../../lib/core/address.js';
import { Counter, defineLayer } from '../../../lib/index.js';
import { BaseDiscovery, discoveryHeader } from '../../../protocols/discovery/base-discovery.js';
import { join, rejection, simulated } from '../../support/sim.js';
import { stackWith, withLayer } from '../../support/stacks.js';

const REASON = 'The registry is locked. Unlock it.';

/** The options of a member whose discovery fails until `registry.isLocked` is false. */
function withRegistry(ready, properties = {}) {
  const registry = { isLocked: true };
  const layer = defineLayer(
    { name: 'REGISTRY', header: discoveryHeader, requires: ['transport'], provides: ['discovery'] },
    (stack) =>
      new BaseDiscovery(stack, () => [
        {
          subject: 'the registry',
          run: (found, _addLookup, failed) =>
            registry.isLocked ? failed(REASON) : found([parseAddress('127.0.0.1:7800')]),
        },
      ]).layer,
  );
  // Below TCPPING, so that the reason has to pass through another discovery layer.
  const stack = withLayer(stackWith(ready, {}), 'TCP', { protocol: 'REGISTRY' });
  return { registry, stack, options: { layers: [layer], properties } };
}

describe('A look-up that fails', () => {
  for (const ready of ['elastic', 'raft', 'zab']) {
    it(
      `is named by a member of ${ready}, which founds nothing until it succeeds`,
      simulated(
        async (sim) => {
          const { registry, stack, options } = withRegistry(
            ready,
            ready === 'elastic' ? {} : { members: 'A' },
          );
          const channel = await join(sim, stack, 'A', options);
          const errors = await Promise.all([
            rejection(channel.ready({ timeout: 20_000 })),
            rejection(new Counter(channel, 'c').add(1, { timeout: 20_000 })),
          ]);
          for (const { code, message } of errors)
            expect(`${code} ${message}`)
              .to.match(/^TIMEOUT/)
              .and.include(REASON);
          expect(channel.status().whyNotReady).to.include(REASON);
          expect(sim.logs.filter(({ message }) => message === REASON)).to.have.length(1);

          registry.isLocked = false;
          await channel.ready({ timeout: 20_000 });
          expect(channel.service('discovery').failures()).to.eql([]);
          expect(sim.logs.filter(({ message }) => message.includes('can use the registry'))).to.have.length(
            1,
          );
        },
        { runs: 1 },
      ),
    );
  }

  it(
    "is named by a plain group's connect that times out",
    simulated(async (sim) => {
      const { stack, options } = withRegistry('tcp');
      const channel = await sim.open(stack, { name: 'A', ...options });
      expect((await rejection(channel.connect('c', { timeout: 200 }))).message).to.include(REASON);
    }),
  );
});
