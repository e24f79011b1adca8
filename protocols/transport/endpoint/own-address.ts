import { BlockList, isIPv4 } from 'node:net';
import { isLoopback } from '../../../lib/core/address.js';
import type { Network, NetworkInterface } from '../../../lib/core/env.js';
import { messageOf, QuorateError } from '../../../lib/core/errors.js';

function within(...subnets: string[]): (ip: string) => boolean {
  const familyOf = (ip: string): 'ipv4' | 'ipv6' => (isIPv4(ip) ? 'ipv4' : 'ipv6');
  const list = new BlockList();
  for (const [ip = '', bits] of subnets.map((subnet) => subnet.split('/')))
    list.addSubnet(ip, Number(bits), familyOf(ip));
  return (ip) => list.check(ip, familyOf(ip));
}

const isSiteLocal = within('10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', 'fc00::/7', 'fec0::/10');
// IPv4 only. An IPv6 link-local address is useless to a peer, which would need the name of its own interface to dial
// it.
const isLinkLocal = within('169.254.0.0/16');
const isScoped = within('fe80::/10');

/** The kinds of address that JGroups names. */
const KINDS = new Map<string, (ip: string) => boolean>([
  ['LOOPBACK', isLoopback],
  ['NON_LOOPBACK', (ip) => !isLoopback(ip)],
  ['SITE_LOCAL', isSiteLocal],
  ['LINK_LOCAL', isLinkLocal],
  ['GLOBAL', (ip) => !isLoopback(ip) && !isSiteLocal(ip) && !isLinkLocal(ip)],
]);

function anchored(pattern: string): RegExp {
  try {
    return new RegExp(`^(?:${pattern})$`);
  } catch (cause) {
    throw new QuorateError('BAD_OPTION', `"${pattern}" is not a regular expression. ${messageOf(cause)}`, {
      cause,
    });
  }
}

function addressesFor(network: Network, choice: string): Promise<string[]> {
  const own = (fits: (candidate: NetworkInterface) => boolean): Promise<string[]> =>
    Promise.resolve(
      network
        .interfaces()
        .flatMap((candidate) => (fits(candidate) && !isScoped(candidate.ip) ? [candidate.ip] : [])),
    );

  const kind = KINDS.get(choice.toUpperCase().replace('-', '_'));
  if (kind) return own(({ ip }) => kind(ip));
  const [, subject, text = ''] = /^match-(interface|address|host):(.*)$/i.exec(choice) ?? [];
  if (!subject) return network.lookUp(choice.replace(/^\[(.*)\]$/, '$1'));
  const pattern = anchored(text);
  if (subject.toLowerCase() !== 'host')
    return own(({ name, ip }) => pattern.test(subject.toLowerCase() === 'address' ? ip : name));
  const host = [network.hostName(), 'localhost'].find((name) => pattern.test(name));
  return host === undefined ? Promise.resolve([]) : network.lookUp(host);
}

export const ownAddress = {
  /** The IP address that a setting stands for. Of a list of choices, the first that gives one counts. */
  async open(network: Network, setting: string, choices: string): Promise<string> {
    // A comma inside braces belongs to a regular expression.
    for (const choice of choices.split(/,(?![^{]*\})/)) {
      const addresses = choice.trim() === '' ? [] : await addressesFor(network, choice.trim());
      // "localhost" has both kinds, and the lists that peers are given are far more often IPv4.
      const ip = addresses.find((address) => isIPv4(address)) ?? addresses[0];
      if (ip) return ip;
    }
    const own = network.interfaces().map(({ name, ip }) => `${ip} (${name})`);
    throw new QuorateError(
      'BIND_FAILED',
      `${setting}="${choices}" does not resolve to an address. This machine has ${own.join(', ')}.`,
    );
  },
};
