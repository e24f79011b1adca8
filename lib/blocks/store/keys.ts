/*
 * A key is stored as CESU-8: UTF-8, except that each half of a surrogate pair is encoded by itself. So every
 * string comes back as it was, and bytes compare as `<` compares the strings.
 */

const SCRATCH_BYTES = 4096;
const scratch = new Uint8Array(SCRATCH_BYTES);

export interface EncodedKey {
  bytes: Uint8Array;
  length: number;
}

const encoded: EncodedKey = { bytes: scratch, length: 0 };

/** The next call overwrites the result. */
export function encodeKey(key: string): EncodedKey {
  const bytes = 3 * key.length <= SCRATCH_BYTES ? scratch : new Uint8Array(3 * key.length);
  let length = 0;
  for (let index = 0; index < key.length; index++) {
    const unit = key.charCodeAt(index);
    if (unit < 0x80) {
      bytes[length++] = unit;
      continue;
    }
    if (unit < 0x800) bytes[length++] = 0xc0 | (unit >> 6);
    else {
      bytes[length++] = 0xe0 | (unit >> 12);
      bytes[length++] = 0x80 | ((unit >> 6) & 0x3f);
    }
    bytes[length++] = 0x80 | (unit & 0x3f);
  }
  if (bytes !== scratch) return { bytes, length };
  encoded.length = length;
  return encoded;
}

export const isContinuation = (byte: number): boolean => (byte & 0xc0) === 0x80;

export function decodeKey(bytes: Buffer, start: number, end: number): string {
  const text = bytes.toString('utf8', start, end);
  if (!text.includes('\ufffd')) return text;
  // It may have surrogates, which a UTF-8 decoder replaces.
  const units = Buffer.allocUnsafe(2 * (end - start));
  let length = 0;
  for (let at = start; at < end;) {
    const lead = bytes[at++] as number;
    let unit = lead < 0x80 ? lead : lead & (lead < 0xe0 ? 0x1f : 0x0f);
    while (at < end && isContinuation(bytes[at] as number))
      unit = (unit << 6) | ((bytes[at++] as number) & 0x3f);
    length = units.writeUInt16LE(unit, length);
  }
  return units.toString('utf16le', 0, length);
}
