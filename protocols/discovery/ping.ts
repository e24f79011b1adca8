import { isIPv6 } from 'node:net';
import { isLoopback } from '../../lib/core/address.js';
import { defineLayer } from '../../lib/core/layer.js';
import { checkMulticastAddress, multicastGroupFor, multicastOptions } from '../../lib/core/multicast.js';
import { option } from '../../lib/core/options.js';
import { MulticastAnnouncer } from './multicast-announcer.js';
import { hostLookups } from './host-list.js';
import { discoveryHeader, BaseDiscovery, TO_OUTSIDERS, type Lookup } from './base-discovery.js';

/** From the ranges that are set aside for use within one site. */
const DEFAULT_GROUPS = { ipv4: '239.255.78.0', ipv6: 'ff15::7800' };

const multicastLookup = (announce: () => void): Lookup => ({
  subject: 'the multicast group',
  scope: 'multicast',
  run(found) {
    announce();
    found([]);
  },
});

export const ping = defineLayer(
  {
    name: 'PING',
    summary: 'Finds members by IP multicast. It works with both TCP and UDP.',
    options: {
      ...multicastOptions(
        `The multicast address for discovery. By default, it is the \`mcast_addr\` of UDP. If neither that nor \`initial_hosts\` is set, it is ${DEFAULT_GROUPS.ipv4} or ${DEFAULT_GROUPS.ipv6}, and a member on loopback tries the ports 7800 to 7899 instead.`,
        7555,
      ),
      initial_hosts: option
        .addresses()
        .optional()
        .describe('Addresses to ask, for a network with no multicast.'),
    },
    check: checkMulticastAddress,
    header: discoveryHeader,
    requires: ['transport'],
    provides: ['discovery'],
  },
  (stack, options) => {
    const transport = stack.service('transport');
    const hosts = options.initial_hosts ?? [];
    const lookups: Lookup[] = [];
    const discovery = new BaseDiscovery(stack, () => lookups);
    let announcer: MulticastAnnouncer | undefined;
    if (hosts.length === 0 && !options.mcast_addr) transport.expectScan();
    transport.expectPeersAt?.(hosts.map(({ host }) => host));

    function announceOn(host: string): void {
      announcer = new MulticastAnnouncer(
        stack,
        multicastGroupFor(transport.boundIp, host, options),
        (address) => discovery.ask(address),
      );
      // Members that hear it reply with discovery requests of their own.
      lookups.push(multicastLookup(() => announcer?.announce()));
    }

    return {
      ...discovery.layer,
      start() {
        const { group, boundIp } = transport;
        if (options.mcast_addr) announceOn(options.mcast_addr);
        else if (group) lookups.push(multicastLookup(() => discovery.ask(group, TO_OUTSIDERS)));
        else if (hosts.length === 0 && !isLoopback(boundIp))
          announceOn(DEFAULT_GROUPS[isIPv6(boundIp) ? 'ipv6' : 'ipv4']);
        if (hosts.length > 0 || lookups.length === 0)
          lookups.push(...hostLookups(stack, discovery, hosts, 0));
      },
      close: () => announcer?.close() ?? Promise.resolve(),
    };
  },
);
