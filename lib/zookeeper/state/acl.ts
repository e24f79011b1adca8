import { BlockList, isIP, SocketAddress } from 'node:net';
import { stringBytes } from '../../blocks/store/heap-bytes.js';
import { Permission } from '../protocol/codes.js';
import { OPEN_ACL, readAcl, type Acl, type AclEntry, type Identity } from '../protocol/records.js';
import { interning } from './interning.js';

/** Who makes a request. The identities are only looked at for an ACL that does not admit everyone. */
export interface Caller {
  readonly identities: readonly Identity[];
  /** Passes every check. */
  readonly isSuper: boolean;
}

export const MAX_ACL_ENTRIES = 4096;
const MAX_SHARED_ACLS = 1024;
const MAX_SHARED_ACL_BYTES = 1024;
const ENTRY_BYTES = 20;
/** Measured: what an ACL and each of its entries take in memory, beside the ids. */
const HELD_BYTES = { acl: 176, entry: 104 };

/** The schemes in which an identity has been proven, and so those that `auth` stands for. */
const PROVEN_SCHEMES = ['digest', 'sasl', 'x509'];

export const readSharedAcl = interning<Acl>(readAcl);

const isAnyone = ({ scheme, id }: Identity): boolean => scheme === 'world' && id === 'anyone';

const familyOf = (ip: string): 'ipv4' | 'ipv6' => (isIP(ip) === 6 ? 'ipv6' : 'ipv4');

interface Subnet {
  readonly family: string;
  readonly addresses: BlockList;
}

function subnetOf(id: string): Subnet | undefined {
  const [, ip = '', bits] = /^([^/%]*)(?:\/(\d{1,3}))?$/.exec(id) ?? [];
  const widest = isIP(ip) === 6 ? 128 : 32;
  if (!isIP(ip) || Number(bits) > widest) return undefined;
  const addresses = new BlockList();
  addresses.addSubnet(ip, Number(bits ?? widest), familyOf(ip));
  return { family: familyOf(ip), addresses };
}

function remembered<Key extends object, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new WeakMap<Key, Value>();
  return (key) => (known.has(key) ? known : known.set(key, compute(key))).get(key) as Value;
}

const subnetIn = remembered(({ id }: AclEntry) => subnetOf(id));
const addressOf = remembered(({ id }: Identity) =>
  isIP(id) ? new SocketAddress({ address: id, family: familyOf(id) }) : undefined,
);

function matches(entry: AclEntry, identity: Identity): boolean {
  if (entry.scheme !== identity.scheme) return false;
  if (entry.scheme !== 'ip') return entry.id === identity.id;
  const [subnet, address] = [subnetIn(entry), addressOf(identity)];
  // BlockList alone would find every IPv4 address in ::/0.
  return address !== undefined && subnet?.family === address.family && subnet.addresses.check(address);
}

/** Each step of a multi may ask about the same long ACL, which is then read only once. */
const grantsTo = remembered((caller: Caller) =>
  remembered((acl: Acl) =>
    acl
      .filter((entry) => isAnyone(entry) || caller.identities.some((identity) => matches(entry, identity)))
      .reduce((granted, { perms }) => granted | perms, 0),
  ),
);

/** Whether the caller has any of these permissions. */
export const permits = (acl: Acl, permissions: number, caller: Caller): boolean =>
  acl === OPEN_ACL || caller.isSuper || (grantsTo(caller)(acl) & permissions) !== 0;

export const bytesOf = (acl: Acl): number => acl.reduce((sum, { id }) => sum + id.length + ENTRY_BYTES, 0);

/** As if no other node shared it, because which ones do differs between replicas. */
export const heldBytesOf = (acl: Acl): number =>
  acl === OPEN_ACL
    ? 0
    : acl.reduce((sum, { id }) => sum + stringBytes(id) + HELD_BYTES.entry, HELD_BYTES.acl);

function isValid(entry: AclEntry): boolean {
  switch (entry.scheme) {
    case 'digest':
      return /^[^:]*:[^:]+:*$/.test(entry.id);
    case 'ip':
      return subnetOf(entry.id) !== undefined;
    case 'sasl':
      return true;
    case 'x509':
      return entry.id.includes('=');
    default:
      return isAnyone(entry);
  }
}

const keyOf = ({ perms, scheme, id }: AclEntry): string => JSON.stringify([perms, scheme, id]);

const isOpen = (acl: Acl): boolean =>
  acl.length === 1 && acl.every((entry) => entry.perms === Permission.all && isAnyone(entry));

/** Most nodes of a tree have one of a few ACLs, and this lets them share it. Forgetting one costs only memory. */
export class AclPool {
  readonly #byKey = new Map<string, Acl>();
  /** What each requested ACL last stood for. It has `identities` if that depends on the caller. */
  readonly #resolved = new WeakMap<
    Acl,
    { readonly acl: Acl; readonly identities: Caller['identities'] | undefined }
  >();

  share(acl: Acl): Acl {
    if (isOpen(acl)) return OPEN_ACL;
    if (bytesOf(acl) > MAX_SHARED_ACL_BYTES) return acl;
    const key = acl.map(keyOf).join();
    const known = this.#byKey.get(key);
    if (known) return known;
    if (this.#byKey.size === MAX_SHARED_ACLS) this.#byKey.clear();
    this.#byKey.set(key, acl);
    return acl;
  }

  /** What is stored for a requested ACL: no duplicates, and the caller in place of `auth`. Undefined if it is invalid. */
  resolve(requested: Acl, caller: Caller): Acl | undefined {
    if (isOpen(requested)) return OPEN_ACL;
    const known = this.#resolved.get(requested);
    if (known && (!known.identities || known.identities === caller.identities)) return known.acl;
    const acl = this.#expand(requested, caller);
    if (acl && bytesOf(acl) <= MAX_SHARED_ACL_BYTES) {
      const isPersonal = requested.some(({ scheme }) => scheme === 'auth');
      this.#resolved.set(requested, { acl, identities: isPersonal ? caller.identities : undefined });
    }
    return acl;
  }

  #expand(requested: Acl, caller: Caller): Acl | undefined {
    const acl: AclEntry[] = [];
    for (const entry of new Map(requested.map((one) => [keyOf(one), one])).values()) {
      const identities =
        entry.scheme === 'auth'
          ? caller.identities.filter(({ scheme }) => PROVEN_SCHEMES.includes(scheme))
          : [entry].filter(isValid);
      if (identities.length === 0 || acl.length + identities.length > MAX_ACL_ENTRIES) return undefined;
      for (const { scheme, id } of identities) acl.push({ perms: entry.perms, scheme, id });
    }
    return acl.length > 0 ? this.share(acl) : undefined;
  }
}
