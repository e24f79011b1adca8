import { Buffer } from 'node:buffer';
import { createCipheriv, createSecretKey, type KeyObject } from 'node:crypto';
import { crc32 } from 'node:zlib';

/**
 * What guards frames against damage.
 * - `crc`: CRC-32, whatever the size. Backups and an operator's connection have this.
 * - `checksum`: CRC-32 for short bodies and GMAC for long ones. Members use it with each other.
 * - `cipher`: TLS or GCM, around the frames. The checksum is zero, and the receiver ignores it.
 */
export type FrameGuard = 'crc' | 'checksum' | 'cipher';

/** GMAC takes microseconds to set up, but then runs up to several times as fast as zlib's CRC-32. */
export const GMAC_FROM_BYTES = 32 * 1024;

/** The key and the nonce are zeros, and no secret: this detects damage, and not forgery. */
let key: KeyObject | undefined;
const NONCE = Buffer.alloc(12);

/** The first four bytes of the tag of AES-128-GCM, with the bytes as its additional data and nothing to encrypt. */
function gmac(head: Buffer, tail: Buffer | undefined): number {
  key ??= createSecretKey(Buffer.alloc(16));
  const cipher = createCipheriv('aes-128-gcm', key, NONCE).setAAD(head);
  if (tail) cipher.setAAD(tail);
  cipher.final();
  return cipher.getAuthTag().readUInt32LE(0);
}

/** The checksum of a body, which may be given in two parts. */
export function checksumOf(guard: FrameGuard, head: Buffer, tail?: Buffer): number {
  if (guard === 'cipher') return 0;
  if (guard === 'checksum' && head.length + (tail?.length ?? 0) >= GMAC_FROM_BYTES) return gmac(head, tail);
  return tail ? crc32(tail, crc32(head)) : crc32(head);
}

export const isIntact = (guard: FrameGuard, body: Buffer, checksum: number): boolean =>
  guard === 'cipher' || checksumOf(guard, body) === checksum;
