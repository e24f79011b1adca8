import { existsSync, readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import type { NetworkInterface } from '../core/env.js';
import { withSpareDescriptor } from './descriptors.js';

/**
 * Linux only. /proc is tried first because it follows our network namespace, but it needs IPv6. /sys may show the
 * host's MTU.
 */
function mtuOf(name: string): number | undefined {
  const file = [`/proc/sys/net/ipv6/conf/${name}/mtu`, `/sys/class/net/${name}/mtu`].find((path) =>
    existsSync(path),
  );
  return file === undefined ? undefined : Number(readFileSync(file, 'utf8'));
}

export const interfaces = (): NetworkInterface[] =>
  withSpareDescriptor(() =>
    Object.entries(networkInterfaces()).flatMap(([name, addresses = []]) =>
      addresses.map(({ address }) => ({ name, ip: address, mtu: mtuOf(name) })),
    ),
  );
