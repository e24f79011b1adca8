import { memberSchema, type Member } from '../core/member.js';
import type { VariantOf } from '../core/schema.js';
import { variantCodec } from './codec.js';
import { FRAME_PREFIX_BYTES, sealFrame } from './frame.js';
import { CONTROL } from './message.js';

/** The wire versions that this release speaks. */
const VERSIONS = { oldest: 1, newest: 1 };
const PRODUCT = 'quorate';

/** `hello` keeps its place and fields in every version, so that any two releases can refuse each other clearly. */
const controls = {
  hello: { product: 'string', oldest: 'int', newest: 'int', cluster: 'string', member: memberSchema },
  /** From the member with the lower id: this is the connection that the two will use. */
  accept: {},
  /** From the same member: the two already have one. */
  duplicate: {},
  keepalive: {},
} as const;

export type Control = VariantOf<typeof controls>;
export type Hello = VariantOf<typeof controls, 'hello'>;

const codec = variantCodec(controls);

export const encodeControl = (control: Control): Buffer =>
  Buffer.concat([Buffer.of(CONTROL), codec.encode(control)]);

export function controlFrame(control: Control): Buffer[] {
  const head = Buffer.concat([Buffer.alloc(FRAME_PREFIX_BYTES), encodeControl(control)]);
  return sealFrame(head);
}

export const decodeControl = (body: Buffer): Control | undefined =>
  body[0] === CONTROL ? codec.decode(body.subarray(1)) : undefined;

export const helloFrom = (member: Member, cluster: string): Hello => ({
  type: 'hello',
  product: PRODUCT,
  ...VERSIONS,
  cluster,
  member,
});

/** Completes the sentence "Dropped ...". */
export function whyRefuse(
  { product, oldest, newest, cluster, member }: Hello,
  ours: string,
): string | undefined {
  if (product !== PRODUCT) return 'traffic from a program that is not Quorate';
  if (oldest > VERSIONS.newest || newest < VERSIONS.oldest) {
    return (
      `traffic from ${member.name}, which speaks wire versions ${oldest} to ${newest}. ` +
      `This member speaks ${VERSIONS.oldest} to ${VERSIONS.newest}. Upgrade the older of the two.`
    );
  }
  if (cluster !== ours)
    return `traffic from ${member.name}, which is in cluster "${cluster}" and not in "${ours}"`;
  if (!(member.address.port > 0 && member.address.port < 2 ** 16))
    return 'traffic from a member with no valid port';
  return undefined;
}
