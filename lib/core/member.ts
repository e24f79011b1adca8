import type { Address } from './address.js';

/**
 * One member of a group. A process that restarts is a new member, with a new `id` and perhaps the same `name`. Compare
 * members by `id`, because two objects may describe the same member.
 */
export interface Member {
  /** A random id, which is new at every start. */
  readonly id: string;
  /** The name that the user chose. It stays the same across restarts. */
  readonly name: string;
  /** The address at which other members reach this one. */
  readonly address: Address;
}

export const memberSchema = {
  id: 'string',
  name: 'string',
  address: { host: 'string', port: 'int' },
} as const;

export const includesMember = (members: readonly Member[], { id }: Member): boolean =>
  members.some((member) => member.id === id);

export function withoutMembers(members: readonly Member[], others: readonly Member[]): Member[] {
  const ids = new Set(others.map(({ id }) => id));
  return members.filter(({ id }) => !ids.has(id));
}

/** A frozen plain copy. The application gets the same objects that the layers use, and must not change them. */
export const frozenMember = ({ id, name, address: { host, port } }: Member): Member =>
  Object.freeze({ id, name, address: Object.freeze({ host, port }) });
