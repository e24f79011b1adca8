import { expect } from 'chai';
import { parseAddress } from '../../../lib/core/address.js';
import { Counter, defineLayer, Lock } from '../../../lib/index.js';
import { BaseDiscovery, discoveryHeader } from '../../../protocols/discovery/base-discovery.js';
import { join, rejection, simulated } from '../../support/sim.js';
import { stackWith, withLayer } from '../../support/stacks.js';

const REASON = 'The registry is locked. Unlock it.';

/** The options of a member whose discovery fails until `registry.isLocked` is false. */
function withRegistry(ready, properties = {}) {
  const registry = { isLocked: true, hangs: false };
  const layer = defineLayer(
    { name: 'REGISTRY', header: discoveryHeader, requires: ['transport'], provides: ['discovery'] },
    (stack) =>
      new BaseDiscovery(stack, () => [
        {
          subject: 'the registry',
          run: (found, _addLookup, failed) =>
            registry.hangs
              ? undefined
              : registry.isLocked
                ? failed(REASON)
                : found([parseAddress('127.0.0.1:7800')]),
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

  for (const [layer, reason] of [
    [
      { protocol: 'TCPPING', initial_hosts: 'db.test:7800' },
      'db.test does not resolve: there is no such name',
    ],
    [{ protocol: 'DNS_PING', dns_query: 'db.test' }, 'db.test does not resolve: there is no such name'],
    [{ protocol: 'DNS_PING', dns_query: '_q._tcp.test', dns_record_type: 'SRV' }, 'db.test does not resolve'],
    [{ protocol: 'DNS_PING', dns_query: 'six.test' }, 'six.test has no A record, but resolves to fd00::1'],
  ]) {
    it(
      `is "${reason}" for ${Object.values(layer).join(' ')}`,
      simulated(
        async (sim) => {
          sim.dns.set('_q._tcp.test', ['db.test:7800']).set('six.test', ['fd00::1']);
          const stack = withLayer(stackWith('raft', { TCPPING: null }), 'TCP', layer);
          const channel = await join(sim, stack, 'A');
          expect(channel.status().whyNotReady).to.include(reason);
          for (const name of ['db.test', 'six.test']) sim.dns.set(name, ['127.0.0.1']);
          await sim.until(() => !channel.status().whyNotReady.includes(reason), { timeout: 10_000 });
        },
        { runs: 1 },
      ),
    );
  }

  it(
    'is named while it hangs, and in the error of a lock that times out',
    simulated(async (sim) => {
      const { registry, stack, options } = withRegistry('elastic');
      registry.hangs = true;
      const channel = await join(sim, stack, 'A', options);
      const { message } = await rejection(new Lock(channel, 'l').run(() => undefined, { timeout: 5000 }));
      expect(message).to.include('waits for an answer from the registry');
    }),
  );

  it(
    "is named by a plain group's connect that times out",
    simulated(async (sim) => {
      const { stack, options } = withRegistry('tcp');
      const channel = await sim.open(stack, { name: 'A', ...options });
      expect((await rejection(channel.connect('c', { timeout: 200 }))).message).to.include(REASON);
    }),
  );
});
