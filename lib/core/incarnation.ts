import type { Address } from './address.js';
import { randomId, type Random } from './env.js';
import type { Member } from './member.js';

/** One run of one process, with all that it takes to find out later whether it has ended. */
export interface Incarnation {
  /** That of its `Member`. */
  readonly id: string;
  /** Two members with the same one draw their ports from the same table. '' if it has no port. */
  readonly site: string;
  readonly address: Address;
}

/** A random id that also says which run of which process it belongs to. */
export const ownedId = (random: Random, { id, address }: Member, site = ''): string =>
  [randomId(random), id, site, address.host, address.port].join(' ');

/** Undefined for an id that names no owner, as in format 1. */
export function ownerOf(ownedId: string): Incarnation | undefined {
  const [, id = '', site = '', host = '', port] = ownedId.split(' ');
  return Number(port) >= 0 && Number(port) < 2 ** 16
    ? { id, site, address: { host, port: Number(port) } }
    : undefined;
}
