import { createHash } from 'node:crypto';
import { QuorateError } from '../../core/errors.js';
import { checkText, describeValue } from '../../core/names.js';
import { ANY_VERSION, CreateMode, Permission } from '../protocol/codes.js';
import type { Acl, AclEntry } from '../protocol/records.js';
import { flagOf } from '../../core/arguments.js';
import type { NodeOptions, Watcher } from './types.js';

export const MAX_INT = 2 ** 31 - 1;
const MAX_TTL_MS = 2 ** 40 - 1;

export const badArgument = (message: string): QuorateError => new QuorateError('BAD_ARGUMENT', message);

export function integerOf(name: string, value: unknown, min: number, max = MAX_INT): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max) return value;
  throw badArgument(`${name} must be a whole number from ${min} to ${max}, not ${describeValue(value)}.`);
}

/** Versions wrap round, so any 32-bit number can be one. */
export const versionOf = (version: unknown = ANY_VERSION): number =>
  integerOf('version', version, -MAX_INT - 1);

export function bytesOf(data: unknown): Uint8Array | null {
  if (typeof data === 'string') return Buffer.from(data);
  if (data === null || data instanceof Uint8Array) return data;
  throw badArgument(
    `Data must be a string, a Buffer or null, not ${describeValue(data)}. Try JSON.stringify(value).`,
  );
}

export function listOf<T>(name: string, list: readonly T[]): readonly T[] {
  const given: unknown = list;
  if (Array.isArray(given)) return list;
  throw badArgument(`${name} must be an array, not ${describeValue(list)}.`);
}

export function checkWatcher(watcher: unknown): asserts watcher is Watcher {
  if (typeof watcher !== 'function')
    throw badArgument(`A watcher must be a function, not ${describeValue(watcher)}.`);
}

export function checkAcl(acl: Acl): void {
  for (const entry of listOf<Partial<AclEntry> | undefined>('An ACL', acl)) {
    integerOf("An ACL entry's perms", entry?.perms, 0, Permission.all);
    checkText("An ACL entry's scheme", entry?.scheme);
    checkText("An ACL entry's id", entry.id);
  }
}

export function createModeOf(options: NodeOptions): number {
  const ephemeral = flagOf('ephemeral', options.ephemeral);
  const sequential = flagOf('sequential', options.sequential);
  if (flagOf('container', options.container)) {
    if (!ephemeral && !sequential && options.ttl === undefined) return CreateMode.container;
    throw badArgument('A container cannot also be ephemeral or sequential, or have a TTL. Choose one.');
  }
  if (options.ttl !== undefined) {
    if (ephemeral) throw badArgument('An ephemeral node cannot have a TTL. Choose one.');
    integerOf('ttl', options.ttl, 1, MAX_TTL_MS);
    return sequential ? CreateMode.ttlSequential : CreateMode.ttl;
  }
  if (ephemeral) return sequential ? CreateMode.ephemeralSequential : CreateMode.ephemeral;
  return sequential ? CreateMode.sequential : CreateMode.persistent;
}

/** The ACL entry for whoever has called `addAuth('digest', 'user:password')`. */
export function digestAclEntry(user: string, password: string, perms: number = Permission.all): AclEntry {
  const hash = createHash('sha1').update(`${user}:${password}`).digest('base64');
  return { perms, scheme: 'digest', id: `${user}:${hash}` };
}
