import { Buffer } from 'node:buffer';
import { memberSchema, type Member } from '../core/member.js';
import { NO_BYTES } from '../core/message.js';
import type { VariantOf } from '../core/schema.js';
import { variantCodec } from './codec.js';
import { FRAME_PREFIX_BYTES, sealFrame } from './frame.js';
import { CONTROL } from './message.js';
import { formatScope, isOneCluster, parseScope, type Scope } from './scope.js';

/** The wire versions that this release speaks. */
export const VERSIONS = { oldest: 2, newest: 2 } as const;
const PRODUCT = 'quorate';

/**
 * The control frames. `hello` keeps its place and fields in every version, so that any two releases can say why they
 * refuse each other.
 */
const controls = {
  hello: { product: 'string', oldest: 'int', newest: 'int', cluster: 'string', member: memberSchema },
  /** From the member with the lower id: this is the connection that the two will use, in this version. */
  accept: { version: 'int' },
  /** From the same member: the two already have one. */
  duplicate: {},
  keepalive: {},
  /** In place of a hello, from an operator's tool. */
  operator: { oldest: 'int', newest: 'int' },
  /** Between encrypted UDP sockets. The sender echoes the nonce, which shows that its datagrams are not replayed. */
  challenge: { nonce: 'string' },
  proof: { nonce: 'string', tooOld: 'long' },
  /**
   * An operator's request. It is sent only after the hello, so a tool that got no hello knows that nothing was done.
   */
  request: { text: 'string' },
} as const;

/** The `request` of a client. After the member's answer, the connection carries calls. */
export const CLIENT_REQUEST = 'client';

export type Control = VariantOf<typeof controls>;
export type Hello = VariantOf<typeof controls, 'hello'>;

const codec = variantCodec(controls);

export const encodeControl = (control: Control): Buffer =>
  Buffer.concat([Buffer.of(CONTROL), codec.encode(control)]);

export function controlFrame(control: Control, envelope = NO_BYTES): Buffer[] {
  const head = Buffer.concat([Buffer.alloc(FRAME_PREFIX_BYTES), envelope, encodeControl(control)]);
  return sealFrame(head);
}

export const decodeControl = (body: Buffer): Control | undefined =>
  body[0] === CONTROL ? codec.decode(body.subarray(1)) : undefined;

export const helloFrom = (member: Member, scope: Scope): Hello => ({
  type: 'hello',
  product: PRODUCT,
  ...VERSIONS,
  cluster: formatScope(scope),
  member,
});

interface Versions {
  readonly oldest: number;
  readonly newest: number;
}

/** The newest wire version that both ends speak, if there is one. */
export function agreedVersion({ oldest, newest }: Versions): number | undefined {
  const version = Math.min(newest, VERSIONS.newest);
  return version >= Math.max(oldest, VERSIONS.oldest) ? version : undefined;
}

export const versionClash = (who: string, { oldest, newest }: Versions): string =>
  `traffic from ${who}, which speaks wire versions ${oldest} to ${newest}. ` +
  `This member speaks ${VERSIONS.oldest} to ${VERSIONS.newest}. Upgrade the older of the two.`;

export const hasValidPort = ({ address: { port } }: Member): boolean => port > 0 && port < 2 ** 16;

/** Why a member with this hello is refused, if it is. The text completes the sentence "Dropped ...". */
export function whyRefuse(
  { product, oldest, newest, cluster, member }: Hello,
  ours: Scope,
): string | undefined {
  if (product !== PRODUCT) return 'traffic from a program that is not Quorate';
  if (agreedVersion({ oldest, newest }) === undefined) return versionClash(member.name, { oldest, newest });
  const theirs = parseScope(cluster);
  if (theirs.cluster !== ours.cluster)
    return `traffic from ${member.name}, which is in cluster "${theirs.cluster}" and not in "${ours.cluster}". Pass the same cluster name to connect() in both, or correct the list of hosts`;
  if (!isOneCluster(theirs, ours))
    return `traffic from ${member.name}, which belongs to another project. To make them one group, pass the same cluster name to connect() in both`;
  if (!hasValidPort(member)) return 'traffic from a member with no valid port';
  return undefined;
}
