import { BlockList, isIP } from 'node:net';
import type { MulticastGroup } from './env.js';
import { QuorateError } from './errors.js';
import type { OptionProblem } from './layer.js';
import { option } from './options.js';

const multicastRanges = new BlockList();
multicastRanges.addSubnet('224.0.0.0', 4, 'ipv4');
multicastRanges.addSubnet('ff00::', 8, 'ipv6');

export const isMulticast = (host: string): boolean =>
  isIP(host) !== 0 && multicastRanges.check(host, isIP(host) === 6 ? 'ipv6' : 'ipv4');

/** The options of a layer that uses IP multicast. `purpose` describes its `mcast_addr`. */
export const multicastOptions = (purpose: string, port: number) => ({
  mcast_addr: option.text().optional().describe(purpose),
  mcast_port: option.integer({ min: 1, max: 65535 }).default(port).describe("The group's port."),
  ip_ttl: option
    .integer({ max: 255 })
    .default(8)
    .describe('How many routers a multicast may cross, plus one.'),
});

/** The `check` of a layer that has those options. */
export const checkMulticastAddress = ({
  mcast_addr: host,
}: {
  mcast_addr: string | undefined;
}): OptionProblem | undefined =>
  host === undefined || isMulticast(host)
    ? undefined
    : {
        option: 'mcast_addr',
        message: `${host} is not a multicast address. Use one such as 239.1.2.3 or ff15::7800.`,
      };

/** The multicast group to join. Throws if one of the two addresses is IPv4 and the other IPv6. */
export function multicastGroupFor(
  boundIp: string,
  host: string,
  options: { mcast_port: number; ip_ttl: number },
): MulticastGroup {
  if (isIP(host) === isIP(boundIp))
    return { address: { host, port: options.mcast_port }, ttl: options.ip_ttl };
  throw new QuorateError(
    'BAD_OPTION',
    `mcast_addr=${host} is IPv${isIP(host)}, and this member listens on ${boundIp}. Use addresses of one kind.`,
  );
}
