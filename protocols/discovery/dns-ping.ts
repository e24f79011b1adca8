import { isIP } from 'node:net';
import { parseAddress, type Address } from '../../lib/core/address.js';
import { defineLayer } from '../../lib/core/layer.js';
import { option } from '../../lib/core/options.js';
import { discoveryHeader, BaseDiscovery, portsFrom, type Lookup } from './base-discovery.js';
import { nameServerSilent, noSuchName } from '../../lib/core/name-failures.js';

const DNS_PORT = 53;

function serverAt(text: string): Address | undefined {
  const server = isIP(text) ? { host: text, port: DNS_PORT } : parseAddress(text);
  return server && isIP(server.host) ? server : undefined;
}

export const dnsPing = defineLayer(
  {
    name: 'DNS_PING',
    summary: 'Finds members by looking up a DNS name, such as that of a headless service in Kubernetes.',
    options: {
      dns_query: option
        .text()
        .describe(
          'The name to look up, or several separated by commas. For SRV records, give the full name.',
        ),
      dns_record_type: option
        .choice('A', 'AAAA', 'SRV')
        .default('A')
        .describe('The type of record to look up. SRV records also give the ports.'),
      dns_address: option
        .text()
        .optional()
        .describe(
          "The DNS server, as an IP address or `address:port`. By default, the system's server is used.",
        ),
      port: option
        .integer({ min: 1, max: 65535 })
        .optional()
        .describe("The port to try at each address. By default, it is this member's own port."),
      port_range: option
        .integer({ max: 1000 })
        .default(0)
        .describe('How many ports after `port` to try as well.'),
    },
    check: ({ dns_address: server }) =>
      server === undefined || serverAt(server)
        ? undefined
        : {
            option: 'dns_address',
            message: `"${server}" is no IP address. Write it as 10.0.0.2 or 10.0.0.2:53.`,
          },
    header: discoveryHeader,
    requires: ['transport'],
    provides: ['discovery'],
  },
  (stack, options) => {
    const { network } = stack.env;
    const server = options.dns_address === undefined ? undefined : serverAt(options.dns_address);
    const names = options.dns_query.split(',').map((name) => name.trim());
    // The system may not know the names that another server has, but that server is near the members.
    stack.service('transport').expectPeersAt?.(server ? [server.host] : names);

    /** The system's resolver knows the search domains and the hosts file, which a bare query does not. */
    function ipsOf(name: string, type: 'A' | 'AAAA', done: (ips: string[], whyNone?: string) => void): void {
      if (server)
        return network.queryDns({ name, type, server }, (records, whyNone) =>
          done(
            records.map(({ host }) => host),
            whyNone,
          ),
        );
      network.resolve(name, (all, whyNone) => {
        const otherKind = `The name ${name} has no ${type} record, but resolves to ${all.join(', ')}. Correct dns_record_type.`;
        done(
          all.filter((ip) => isIP(ip) === (type === 'A' ? 4 : 6)),
          all.length > 0 ? otherKind : whyNone,
        );
      });
    }

    const hostLookup = (name: string, type: 'A' | 'AAAA', port: number): Lookup => ({
      subject: `the name ${name}`,
      whySlow: nameServerSilent(name, options.dns_address),
      run: (found, _addLookup, failed) =>
        ipsOf(name, type, (ips, whyNone) => {
          if (ips.length === 0) return failed(whyNone ?? noSuchName(name));
          const addresses = ips.flatMap((host) => portsFrom({ host, port }, options.port_range));
          found(discovery.reachable(`DNS gives ${ips.join(', ')} for ${name}`, addresses));
        }),
    });

    function lookupOf(name: string): Lookup {
      const type = options.dns_record_type;
      if (type !== 'SRV') return hostLookup(name, type, options.port ?? stack.self.address.port);
      return {
        subject: `the name ${name}`,
        run: (found, addLookup, failed) =>
          network.queryDns({ name, type, server }, (targets, whyNone) => {
            if (targets.length === 0) return failed(whyNone ?? noSuchName(name));
            const family = isIP(stack.self.address.host) === 6 ? 'AAAA' : 'A';
            for (const { host, port = 0 } of targets) if (port > 0) addLookup(hostLookup(host, family, port));
            found([]);
          }),
      };
    }

    const discovery = new BaseDiscovery(stack, () => names.map(lookupOf));
    return discovery.layer;
  },
);
