import { existsSync, readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { getSystemErrorName } from 'node:util';
import type { NetworkInterface } from '../core/env.js';
import { failureOf } from '../core/system-errors.js';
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

/** Node has no code for this call's error, and some releases give its number the wrong sign. */
function listInterfaces(): ReturnType<typeof networkInterfaces> {
  try {
    return networkInterfaces();
  } catch (cause) {
    const { errno } = cause as NodeJS.ErrnoException;
    if (!errno) throw cause;
    const code = getSystemErrorName(-Math.abs(errno));
    throw failureOf(
      'HOST_LIMIT',
      "Cannot list this machine's interfaces",
      Object.assign(new Error(code, { cause }), { code }),
      "A sandbox may forbid it. Under systemd, add AF_NETLINK to the unit's RestrictAddressFamilies.",
    );
  }
}

export const interfaces = (): NetworkInterface[] =>
  withSpareDescriptor(() =>
    Object.entries(listInterfaces()).flatMap(([name, addresses = []]) =>
      addresses.map(({ address }) => ({ name, ip: address, mtu: mtuOf(name) })),
    ),
  );
