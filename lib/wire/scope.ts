import { formatAddress, type Address } from '../core/address.js';

/** Which members belong together. */
export interface Scope {
  readonly cluster: string;
  /** The project's id. It is sent only on loopback. */
  readonly project?: string | undefined;
  /** Whether the member accepts only members of its own project. */
  readonly isPrivate?: boolean;
}

/** Packs a scope into the `cluster` field of a hello, because the hello's fields are frozen. */
export const formatScope = ({ cluster, project, isPrivate }: Scope): string =>
  project === undefined ? cluster : `${cluster}\0${isPrivate ? '!' : '?'}${project}`;

export function parseScope(text: string): Scope {
  const [, cluster = text, mode, project] = /^(.*)\0([!?])(\w+)$/s.exec(text) ?? [];
  return { cluster, project, isPrivate: mode === '!' };
}

/** Symmetric, so that both ends of a connection decide alike. */
export const isOneCluster = (a: Scope, b: Scope): boolean =>
  a.cluster === b.cluster && (a.project === b.project || !(a.isPrivate || b.isPrivate));

/**
 * The labels (see `Network.holdLabel`) by which a member describes itself and its port to other processes on its
 * machine.
 */
export const labels = {
  /** Held for as long as that member has its port. */
  incarnation: (id: string): string => `${id} incarnation`,
  /** Held while work under a lock goes on in the process of a member that has closed. */
  work: (id: string): string => `${id} work`,
  member: (address: Address): string => `${formatAddress(address)} member`,
  cluster: (address: Address, cluster: string): string => `${formatAddress(address)} cluster ${cluster}`,
  project: (address: Address, project: string): string => `${formatAddress(address)} project ${project}`,
};
