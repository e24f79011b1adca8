import type { Address } from './address.js';
import { randomId, type Random } from './env.js';

/** One run of one process, with all that it takes to find out later whether it has ended. */
export interface Incarnation {
  /** That of its `Member`. */
  readonly id: string;
  /** Two members with the same one draw their ports from the same table. */
  readonly site: string;
  readonly address: Address;
}

/** A random id that also says which run of which process it belongs to, if that is known. */
export function ownedId(owner: Incarnation | undefined, random: Random): string {
  const parts = owner ? [owner.id, owner.site, owner.address.host, owner.address.port] : [];
  return [randomId(random), ...parts].join(' ');
}

/** Undefined for an id that names no owner. */
export function ownerOf(ownedId: string): Incarnation | undefined {
  const [, id = '', site = '', host = '', port] = ownedId.split(' ');
  return Number(port) > 0 && Number(port) < 2 ** 16
    ? { id, site, address: { host, port: Number(port) } }
    : undefined;
}
