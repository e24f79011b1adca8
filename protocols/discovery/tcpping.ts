import { DEFAULT_PORTS, formatAddress, type Address } from '../../lib/core/address.js';
import { QuorateError } from '../../lib/core/errors.js';
import { defineLayer } from '../../lib/core/layer.js';
import { option } from '../../lib/core/options.js';
import { discoveryHeader, inquirer, type Lookup } from './inquirer.js';

const portsFrom = ({ host, port }: Address, range: number): Address[] =>
  Array.from({ length: Math.min(range, 65535 - port) + 1 }, (_, offset) => ({ host, port: port + offset }));

export const tcpping = defineLayer(
  {
    name: 'TCPPING',
    summary: 'Finds members by asking a list of addresses.',
    options: {
      initial_hosts: option
        .addresses()
        .optional()
        .describe("Where members listen. Without it, ports 7800 to 7809 at this member's own address."),
      port_range: option
        .integer({ max: 1000 })
        .default(0)
        .describe('How many further ports to ask at each host.'),
    },
    header: discoveryHeader,
    requires: ['transport'],
    provides: ['discovery'],
  },
  (stack, { initial_hosts: hosts = [], port_range: range }) => {
    const transport = stack.service('transport');

    /** Names are resolved at every search, so a host may come late or move. */
    const lookupOf =
      (listed: Address): Lookup =>
      (found) =>
        stack.env.network.resolve(listed.host, (ips) => {
          const reachable = ips.filter((ip) => !transport.whyUnreachable(ip));
          if (ips[0] && reachable.length === 0) refuse(listed, transport.whyUnreachable(ips[0]) as string);
          found(reachable.flatMap((host) => portsFrom({ host, port: listed.port }, range)));
        });

    function refuse(listed: Address, reason: string): void {
      const message = `The list of hosts has ${formatAddress(listed)}, but ${reason}.`;
      // A name that moves later must not stop a member that is serving.
      if (stack.view) stack.drop(`an address. ${message}`);
      else stack.fail(new QuorateError('BAD_OPTION', message));
    }

    const defaultPorts: Lookup = (found) =>
      found(portsFrom({ host: stack.self.address.host, port: DEFAULT_PORTS.first }, DEFAULT_PORTS.range));

    const lookups = hosts.length > 0 ? hosts.map(lookupOf) : [defaultPorts];
    return inquirer(stack, () => lookups);
  },
);
