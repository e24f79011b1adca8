import { isIPv4 } from 'node:net';

/** A host and a TCP or UDP port. */
export interface Address {
  /** An IP address, or a host name where the address has not been resolved yet. */
  readonly host: string;
  /** The port number. */
  readonly port: number;
}

export const formatAddress = ({ host, port }: Address): string =>
  host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;

export const sameAddress = (a: Address, b: Address): boolean => a.port === b.port && a.host === b.host;

/**
 * The ports on which members listen, and look for each other, when no port is given. The `elastic` stack uses only the
 * first 64, so that its workers leave some for other stacks.
 */
export const DEFAULT_PORTS = { first: 7800, range: 99 } as const;

/** Takes an IP address, not a name. */
export const isLoopback = (ip: string): boolean => ip === '::1' || (isIPv4(ip) && ip.startsWith('127.'));

export const isWildcard = (ip: string): boolean => ip === '0.0.0.0' || ip === '::';

/** Accepts `host:port`, JGroups' `host[port]` and `[ipv6]:port`. */
export function parseAddress(text: string): Address | undefined {
  const [, host, port] =
    /^\[([^\s[\]]+)\]:(\d+)$/.exec(text) ??
    /^\[?([^\s[\]]+)\]?\s*\[\s*(\d+)\s*\]$/.exec(text) ??
    /^([^\s:[\]]+):(\d+)$/.exec(text) ??
    [];
  return host && Number(port) >= 1 && Number(port) <= 65535 ? { host, port: Number(port) } : undefined;
}
