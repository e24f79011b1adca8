import type { Address } from './address.js';
import { randomId, type Random } from './env.js';
import type { Member } from './member.js';

/** One run of one process, with what is needed to find out later whether it has ended. */
export interface Incarnation {
  /** The `id` of its `Member`. */
  readonly id: string;
  /**
   * Identifies the host or container. Members with the same site compete for the same ports. It is '' for a member with
   * no port.
   */
  readonly site: string;
  /** The address on which it listened. */
  readonly address: Address;
}

/** A random id that also names the incarnation that owns it. */
export const ownedId = (random: Random, { id, address }: Member, site = ''): string =>
  [randomId(random), id, site, address.host, address.port].join(' ');

/** The owner that `ownedId` put into an id. Undefined for an id that names none, as in storage format 1. */
export function ownerOf(ownedId: string): Incarnation | undefined {
  const [, id = '', site = '', host = '', port] = ownedId.split(' ');
  return Number(port) >= 0 && Number(port) < 2 ** 16
    ? { id, site, address: { host, port: Number(port) } }
    : undefined;
}
