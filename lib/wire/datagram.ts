import { Buffer } from 'node:buffer';
import { crc32 } from 'node:zlib';
import type { Member } from '../core/member.js';
import { encodeControl, type Hello } from './handshake.js';

/*
 * A datagram is one frame. With no connection to remember a handshake, its body has an envelope in front
 * of the message: the length of the sender's hello (u16), that hello, and a tag for the recipient (u32).
 */

export const ANYONE = 0;

export const UNREADABLE =
  "a datagram that is damaged, not Quorate's, or sealed with a secret that this member lacks";

/**
 * Identifies the recipient, so that a new process at a dead member's address ignores what was meant for that member.
 */
export const recipientTagOf = ({ id }: Member): number => crc32(id) || 1;

export function envelopeOf(hello: Hello, recipientTag: number): Buffer {
  const helloBytes = encodeControl(hello);
  const envelope = Buffer.allocUnsafeSlow(2 + helloBytes.length + 4);
  envelope.writeUInt16LE(helloBytes.length);
  envelope.set(helloBytes, 2);
  envelope.writeUInt32LE(recipientTag, 2 + helloBytes.length);
  return envelope;
}

export interface Unwrapped {
  readonly helloBytes: Buffer;
  readonly recipientTag: number;
  readonly message: Buffer;
}

export function unwrap(body: Buffer): Unwrapped | undefined {
  const end = body.length < 2 ? Infinity : 2 + body.readUInt16LE();
  if (end + 4 > body.length) return undefined;
  return {
    helloBytes: body.subarray(2, end),
    recipientTag: body.readUInt32LE(end),
    message: body.subarray(end + 4),
  };
}
