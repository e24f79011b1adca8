import {
  DEFAULT_PORTS,
  isLoopback,
  isWildcard,
  sameAddress,
  type Address,
} from '../../../lib/core/address.js';
import type { Network } from '../../../lib/core/env.js';
import { QuorateError } from '../../../lib/core/errors.js';
import type { OptionsOf } from '../../../lib/core/layer.js';
import { option } from '../../../lib/core/options.js';
import { codeOf, describeHostLimit, explainListenError } from '../../../lib/core/system-errors.js';
import { describeInterfaces, type OwnAddress } from './own-address.js';
import { secretOptions, type TransportSecurity } from './security.js';

const port = () => option.integer({ max: 65535 });

export const bindOptions = {
  bind_addr: option
    .text()
    .default('127.0.0.1')
    .describe(
      'The address to listen on: an IP address, a host name, or a selector such as `SITE_LOCAL` or `match-interface:eth.*`.',
    ),
  bind_port: port()
    .optional()
    .describe(
      'The port to listen on, or 0 for any free port. By default, it is the first free one from 7800 to 7899.',
    ),
  port_range: port().optional().describe('How many further ports to try if `bind_port` is taken.'),
  external_addr: option
    .text()
    .optional()
    .describe(
      'The address that other members dial, if it is not `bind_addr`. It is required if `bind_addr` is a wildcard such as 0.0.0.0.',
    ),
  external_port: port().optional().describe('The port that other members dial, if it is not the bound one.'),
  ...secretOptions,
  allow_insecure: option
    .flag()
    .default(false)
    .describe(
      'Allows listening on an address other than loopback without a secret. Anyone who reaches the port can then read and change everything.',
    ),
  require_secret: option
    .flag()
    .default(false)
    .describe('Refuses to start without a secret or a certificate, even on loopback.'),
};

export type BindOptions = OptionsOf<typeof bindOptions>;

/** A bound socket, its local address, and the address that other members dial. */
export interface Binding<Socket> {
  readonly socket: Socket;
  readonly bound: Address;
  readonly advertised: Address;
  readonly tried: { readonly first: number; readonly range: number };
}

const SET_A_SECRET =
  'Give all members the same secret, as the property "secret" or in QUORATE_SECRET. "openssl rand -hex 32" makes one.';

function checkExposure(
  host: string,
  advertisedHost: string,
  options: BindOptions,
  { tls }: TransportSecurity,
): void {
  if (!tls && options.require_secret)
    throw new QuorateError(
      'INSECURE_BIND',
      `This stack demands authenticated and encrypted traffic. ${SET_A_SECRET}`,
    );
  if (!tls && !isLoopback(host) && !options.allow_insecure) {
    throw new QuorateError(
      'INSECURE_BIND',
      `bind_addr="${options.bind_addr}" is beyond loopback, and traffic is neither authenticated nor encrypted. ` +
        `${SET_A_SECRET} Or, on a network that you trust, set allow_insecure to true.`,
    );
  }
  if (isWildcard(advertisedHost)) {
    throw new QuorateError(
      'BAD_OPTION',
      `Other members cannot dial ${advertisedHost}. Set bind_addr to one address of this machine, or set external_addr to the address that they should use.`,
    );
  }
}

function bindFailure(
  network: Network,
  host: string,
  first: number,
  last: number,
  cause: unknown,
): QuorateError {
  const ports = first === last ? `port ${first}` : `any port from ${first} to ${last}`;
  const why = explainListenError(cause, { host: 'bind_addr', port: 'bind_port' });
  const hint = host.startsWith('127.')
    ? 'macOS has only 127.0.0.1. Use that, with a port for each member.'
    : `This machine has ${describeInterfaces(network.interfaces())}.`;
  const own = codeOf(cause) === 'EADDRNOTAVAIL' ? ` ${hint}` : '';
  const code = describeHostLimit(cause) ? 'HOST_LIMIT' : 'BIND_FAILED';
  return new QuorateError(code, `Cannot listen on ${ports} of ${host}. ${why}${own}`, { cause });
}

export const binding = {
  /** Takes the first free port that the options allow. */
  async open<Socket extends { readonly port: number }>(
    network: Network,
    ownAddress: OwnAddress,
    options: BindOptions,
    security: TransportSecurity,
    bind: (address: Address) => Promise<Socket>,
  ): Promise<Binding<Socket>> {
    const host = await ownAddress.open('bind_addr', options.bind_addr);
    const advertisedHost = options.external_addr
      ? await ownAddress.open('external_addr', options.external_addr)
      : host;
    await security.open();
    checkExposure(host, advertisedHost, options, security);

    const first = options.bind_port ?? DEFAULT_PORTS.first;
    const range = options.port_range ?? (options.bind_port ? 0 : DEFAULT_PORTS.range);
    const last = Math.min(first + range, 65535);
    for (let port = first; ; port++) {
      try {
        // A port that the system chose for TCP may be taken for UDP, so 0 is also worth another try.
        const socket = await bind({ host, port: first && port });
        const advertised = { host: advertisedHost, port: options.external_port || socket.port };
        return {
          socket,
          bound: { host, port: socket.port },
          advertised,
          tried: { first, range: port - first },
        };
      } catch (error) {
        if (error instanceof QuorateError) throw error;
        if (codeOf(error) !== 'EADDRINUSE' || port === last)
          throw bindFailure(network, host, first, last, error);
      }
    }
  },
};

export const isOwn = ({ bound, advertised }: Binding<unknown>, address: Address): boolean =>
  sameAddress(address, bound) || sameAddress(address, advertised);

export const whyUnreachable = ({ bound, advertised }: Binding<unknown>, ip: string): string | undefined =>
  isLoopback(bound.host) && isLoopback(advertised.host) && !isLoopback(ip)
    ? `this member listens on ${bound.host}, where no other machine can reach it. Set bind_addr to an address of this machine's network`
    : undefined;

export const usualPorts = ({
  bind_port: port,
  port_range: range,
}: BindOptions): { first: number; range: number } =>
  range && port !== 0 ? { first: port ?? DEFAULT_PORTS.first, range } : DEFAULT_PORTS;
