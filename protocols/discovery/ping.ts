import { isIPv6 } from 'node:net';
import { isLoopback } from '../../lib/core/address.js';
import { defineLayer } from '../../lib/core/layer.js';
import { checkGroup, groupOn, groupOptions } from '../../lib/core/multicast.js';
import { option } from '../../lib/core/options.js';
import { Beacon } from './beacon.js';
import { hostLookups } from './host-list.js';
import { discoveryHeader, Inquirer, type Lookup } from './inquirer.js';

/** From the ranges that are set aside for use within one site. */
const DEFAULT_GROUPS = { ipv4: '239.255.78.0', ipv6: 'ff15::7800' };

const multicastLookup = (call: () => void): Lookup => ({
  subject: 'the multicast group',
  scope: 'multicast',
  run(found) {
    call();
    found([]);
  },
});

export const ping = defineLayer(
  {
    name: 'PING',
    summary: 'Finds members by IP multicast, beside either transport.',
    options: {
      ...groupOptions(
        `The group to call out on. Without it, that of UDP. With neither that nor hosts, ${DEFAULT_GROUPS.ipv4} or ${DEFAULT_GROUPS.ipv6}, or on loopback the ports 7800 to 7899.`,
        7555,
      ),
      initial_hosts: option
        .addresses()
        .optional()
        .describe('Addresses to ask, for a network with no multicast.'),
    },
    check: checkGroup,
    header: discoveryHeader,
    requires: ['transport'],
    provides: ['discovery'],
  },
  (stack, options) => {
    const transport = stack.service('transport');
    const hosts = options.initial_hosts ?? [];
    const lookups: Lookup[] = [];
    const inquirer = new Inquirer(stack, () => lookups);
    let beacon: Beacon | undefined;
    if (hosts.length === 0 && !options.mcast_addr) transport.expectScan();

    function callOutOn(host: string): void {
      beacon = new Beacon(stack, groupOn(transport.boundIp, host, options), (address) =>
        inquirer.ask(address),
      );
      // The answers come as questions from others.
      lookups.push(multicastLookup(() => beacon?.call()));
    }

    return {
      ...inquirer.layer,
      start() {
        const { group, boundIp } = transport;
        if (options.mcast_addr) callOutOn(options.mcast_addr);
        else if (group) lookups.push(multicastLookup(() => inquirer.ask(group)));
        else if (hosts.length === 0 && !isLoopback(boundIp))
          callOutOn(DEFAULT_GROUPS[isIPv6(boundIp) ? 'ipv6' : 'ipv4']);
        if (hosts.length > 0 || lookups.length === 0) lookups.push(...hostLookups(stack, inquirer, hosts, 0));
      },
      close: () => beacon?.close() ?? Promise.resolve(),
    };
  },
);
