import { defineLayer } from '../../lib/core/layer.js';
import { option } from '../../lib/core/options.js';
import { hostLookups } from './host-list.js';
import { discoveryHeader, BaseDiscovery } from './base-discovery.js';

export const tcpping = defineLayer(
  {
    name: 'TCPPING',
    summary: 'Finds members by asking a list of addresses.',
    options: {
      initial_hosts: option
        .addresses()
        .optional()
        .describe(
          "The addresses at which members listen. By default, it tries this member's own host, on the transport's range of ports or else 7800 to 7899.",
        ),
      port_range: option
        .integer({ max: 1000 })
        .default(0)
        .describe('How many ports after the listed one to try at each host.'),
    },
    header: discoveryHeader,
    requires: ['transport'],
    provides: ['discovery'],
  },
  (stack, { initial_hosts: hosts = [], port_range: range }) => {
    if (hosts.length === 0) stack.service('transport').expectScan();
    stack.service('transport').expectPeersAt?.(hosts.map(({ host }) => host));
    const discovery: BaseDiscovery = new BaseDiscovery(stack, () =>
      hostLookups(stack, discovery, hosts, range),
    );
    return discovery.layer;
  },
);
