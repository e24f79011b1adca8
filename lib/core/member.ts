import type { Address } from './address.js';

/** One run of one process. Compare members by `id`: equal members need not be the same object. */
export interface Member {
  /** Random, and new at every start. */
  readonly id: string;
  /** Chosen by the user, and kept across restarts. */
  readonly name: string;
  /** Where others reach this member. */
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

/** Plain and frozen, because the application gets the very objects that the layers rely on. */
export const frozenMember = ({ id, name, address: { host, port } }: Member): Member =>
  Object.freeze({ id, name, address: Object.freeze({ host, port }) });
