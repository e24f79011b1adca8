import { BlockList, isIPv4 } from 'node:net';
import { isLoopback } from '../../../lib/core/address.js';
import type { Network, NetworkInterface } from '../../../lib/core/env.js';
import { messageOf, QuorateError } from '../../../lib/core/errors.js';
import type { StackBase } from '../../../lib/core/layer.js';
import { noSuchName } from '../../../lib/core/name-failures.js';
import { chooseInterface, isVirtual, type InterfaceChoice } from './interface-choice.js';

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

/** The interfaces that a selector picks, or else the name or address to look up. */
function meaningOf(network: Network, choice: string): NetworkInterface[] | string {
  const own = (fits: (candidate: NetworkInterface) => boolean): NetworkInterface[] =>
    network.interfaces().filter((candidate) => fits(candidate) && !isScoped(candidate.ip));

  const kind = KINDS.get(choice.toUpperCase().replace('-', '_'));
  if (kind) return own(({ ip }) => kind(ip));
  const [, subject, text = ''] = /^match-(interface|address|host):(.*)$/i.exec(choice) ?? [];
  if (!subject) return choice.replace(/^\[(.*)\]$/, '$1');
  const pattern = anchored(text);
  if (subject.toLowerCase() !== 'host')
    return own(({ name, ip }) => pattern.test(subject.toLowerCase() === 'address' ? ip : name));
  return [network.hostName(), 'localhost'].find((name) => pattern.test(name)) ?? [];
}

/** "localhost" has both kinds, and the lists that peers are given are far more often IPv4. */
const preferringIPv4 = (ips: readonly string[]): string | undefined => ips.find((ip) => isIPv4(ip)) ?? ips[0];

export const describeInterfaces = (all: readonly NetworkInterface[]): string =>
  all.map(({ name, ip }) => `${ip} (${name})`).join(', ');

const GROUNDS = {
  peers: 'It leads to the hosts that discovery asks.',
  default: 'It has the default route.',
  guess: 'No route speaks for it.',
};

/** Turns `bind_addr` and `external_addr` into IP addresses. */
export class OwnAddress {
  /** The hosts that discovery will contact. */
  readonly peers: string[] = [];
  /** Each choice that may be the wrong one, in whole sentences. */
  readonly doubts: string[] = [];

  constructor(private readonly stack: Pick<StackBase, 'env' | 'log'>) {}

  /** The IP address that a setting stands for. Of a list of choices, the first that gives one counts. */
  async open(setting: string, choices: string): Promise<string> {
    const { network } = this.stack.env;
    const reasons: string[] = [];
    // A comma inside braces belongs to a regular expression.
    for (const choice of choices
      .split(/,(?![^{]*\})/)
      .map((text) => text.trim())
      .filter(Boolean)) {
      const meaning = meaningOf(network, choice);
      const isName = typeof meaning === 'string';
      let why = isName ? noSuchName(meaning) : `No interface that is up fits ${choice}.`;
      let ip: string | undefined;
      if (isName) ip = preferringIPv4(await network.lookUp(meaning, undefined, (whyNone) => (why = whyNone)));
      else if (meaning.every((own) => isLoopback(own.ip))) ip = preferringIPv4(meaning.map((own) => own.ip));
      else {
        const outcome = await chooseInterface(this.stack.env, meaning, this.peers);
        this.#report(setting, choice, meaning, outcome);
        ({ ip } = outcome.chosen);
      }
      if (ip) return ip;
      reasons.push(`${why} `);
    }
    throw new QuorateError(
      'BIND_FAILED',
      `${setting}="${choices}" gives no address. ${reasons.join('')}This machine has ${describeInterfaces(network.interfaces())}.`,
    );
  }

  #report(
    setting: string,
    choice: string,
    candidates: NetworkInterface[],
    { chosen, by }: InterfaceChoice,
  ): void {
    const others = candidates.filter(({ ip }) => ip !== chosen.ip && isIPv4(ip) === isIPv4(chosen.ip));
    // A pattern that fits only a bridge was meant to.
    const isSuspect = by === 'guess' && (others.length > 0 || (isVirtual(chosen) && !choice.includes(':')));
    if (others.length === 0 && !isSuspect) return;
    const rivals =
      others.length > 0 ? `, and not ${describeInterfaces(others)}` : ', which is a bridge or a tunnel';
    const text = `${setting}="${choice}" chose ${describeInterfaces([chosen])}${rivals}. ${GROUNDS[by]} If the other members cannot reach it, set ${setting} to an address or to match-interface:NAME.`;
    this.stack.log[isSuspect ? 'warn' : 'info']({}, text);
    if (by !== 'peers' || isVirtual(chosen)) this.doubts.push(text);
  }
}
