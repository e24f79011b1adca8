import { formatAddress, type Address } from '../../lib/core/address.js';
import type { StackBase } from '../../lib/core/layer.js';
import { portsFrom, type Inquirer, type Lookup } from './inquirer.js';

/**
 * Names are resolved at every search, so a host may come late or move, and each stands for all its
 * addresses. With no hosts, it is the transport's usual ports at this member's own address.
 */
export function hostLookups(
  stack: StackBase,
  inquirer: Inquirer,
  hosts: readonly Address[],
  range: number,
): Lookup[] {
  if (hosts.length === 0) {
    const ports = stack.service('transport').ports;
    return [(found) => found(portsFrom({ host: stack.self.address.host, port: ports.first }, ports.range))];
  }
  return hosts.map(
    (listed) => (found) =>
      stack.env.network.resolve(listed.host, (ips) => {
        const addresses = ips.flatMap((host) => portsFrom({ host, port: listed.port }, range));
        found(inquirer.reachable(`The list of hosts has ${formatAddress(listed)}`, addresses));
      }),
  );
}
