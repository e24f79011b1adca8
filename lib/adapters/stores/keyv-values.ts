import { Buffer } from 'node:buffer';
import { cbor } from '../../machines/cbor-codec.js';
import type { ValueCodec } from '../../machines/value-codec.js';

/** A stored format. Neither byte occurs in UTF-8. */
const Tag = { utf16: 0xfe, cbor: 0xff } as const;

const tagged = (tag: number, bytes: Uint8Array): Buffer => Buffer.concat([Buffer.of(tag), bytes]);

/** Keyv gives a store text, which is kept as it is. It gives other values only if its serializer is off or replaced. */
export const keyvValues: ValueCodec<unknown> = {
  encode(value) {
    if (typeof value !== 'string') return tagged(Tag.cbor, cbor().encode(value));
    return value.isWellFormed() ? Buffer.from(value) : tagged(Tag.utf16, Buffer.from(value, 'utf16le'));
  },
  decode(bytes) {
    if (bytes[0] === Tag.cbor) return cbor().decode(bytes.subarray(1));
    return bytes[0] === Tag.utf16 ? bytes.toString('utf16le', 1) : bytes.toString();
  },
};
