import { formatAddress, type Address } from '../core/address.js';

/** Which members belong together. */
export interface Scope {
  readonly cluster: string;
  /** Said only on loopback. */
  readonly project?: string | undefined;
  /** It meets only members of its own project. */
  readonly isPrivate?: boolean;
}

/** For the `cluster` of a hello, which can have no further field. */
export const formatScope = ({ cluster, project, isPrivate }: Scope): string =>
  project === undefined ? cluster : `${cluster}\0${isPrivate ? '!' : '?'}${project}`;

export function parseScope(text: string): Scope {
  const [, cluster = text, mode, project] = /^(.*)\0([!?])(\w+)$/s.exec(text) ?? [];
  return { cluster, project, isPrivate: mode === '!' };
}

/** Symmetric, so that both ends of a connection decide alike. */
export const isOneCluster = (a: Scope, b: Scope): boolean =>
  a.cluster === b.cluster && (a.project === b.project || !(a.isPrivate || b.isPrivate));

/** What a member tells the other processes of its machine about itself, and its port on loopback. */
export const labels = {
  /** For as long as that member has its port. */
  incarnation: (id: string): string => `${id} incarnation`,
  /** While work under a lock goes on in the process of a member that has closed. */
  work: (id: string): string => `${id} work`,
  member: (address: Address): string => `${formatAddress(address)} member`,
  cluster: (address: Address, cluster: string): string => `${formatAddress(address)} cluster ${cluster}`,
  project: (address: Address, project: string): string => `${formatAddress(address)} project ${project}`,
};
