import { Buffer } from 'node:buffer';
import { hkdfSync, scryptSync } from 'node:crypto';
import type { Secret } from '../core/secret.js';

export const KEY_ID_BYTES = 4;
const KEY_BYTES = 32;

/** The keys that are derived from one secret. No key serves two purposes. */
export interface Keys {
  /** Travels in the clear, so that the receiver knows which of its secrets to use. */
  readonly id: Buffer;
  readonly forTls: Buffer;
  forDatagrams(salt: Buffer): Buffer;
}

export function keysOf(secret: Secret): Keys {
  // An eavesdropper can test guesses offline, so scrypt makes each cost 16 MiB and some 40 ms.
  const root = scryptSync(secret.reveal().normalize(), 'quorate', KEY_BYTES, { N: 2 ** 14, r: 8, p: 1 });
  const derive = (purpose: string, bytes: number, salt: Buffer | string = ''): Buffer =>
    Buffer.from(hkdfSync('sha256', root, salt, purpose, bytes));
  return {
    id: derive('id', KEY_ID_BYTES),
    forTls: derive('tls', KEY_BYTES),
    forDatagrams: (salt) => derive('datagrams', KEY_BYTES, salt),
  };
}
