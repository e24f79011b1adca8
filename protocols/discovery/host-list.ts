import { formatAddress, isLoopback, type Address } from '../../lib/core/address.js';
import type { StackBase } from '../../lib/core/layer.js';
import { portsFrom, type BaseDiscovery, type Lookup } from './base-discovery.js';
import { nameServerSilent, noSuchName } from '../../lib/core/name-failures.js';

/**
 * The lookups for a list of hosts. Names are resolved at every search, so a host may appear late or move, and all of
 * its addresses are asked. With no hosts, it scans the transport's ports at this member's own address.
 */
export function hostLookups(
  stack: Pick<StackBase, 'env' | 'self' | 'service'>,
  discovery: Pick<BaseDiscovery, 'reachable'>,
  hosts: readonly Address[],
  range: number,
): Lookup[] {
  if (hosts.length === 0) {
    const { ports, boundIp } = stack.service('transport');
    const addresses = portsFrom({ host: stack.self.address.host, port: ports.first }, ports.range);
    const scope = isLoopback(boundIp) && ({ scope: 'exhaustive' } as const);
    return [{ subject: 'the usual ports', ...scope, run: (found) => found(addresses) }];
  }
  return hosts.map((listed) => ({
    subject: `the name ${listed.host}`,
    whySlow: nameServerSilent(listed.host),
    run: (found, _addLookup, failed) =>
      stack.env.network.resolve(listed.host, (ips, whyNone) => {
        if (ips.length === 0) return failed(whyNone ?? noSuchName(listed.host));
        const addresses = ips.flatMap((host) => portsFrom({ host, port: listed.port }, range));
        found(discovery.reachable(`The list of hosts has ${formatAddress(listed)}`, addresses));
      }),
  }));
}
