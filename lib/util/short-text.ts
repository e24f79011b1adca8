/*
 * Names of counters, maps, machines and members come up in message after message. Making each a new string takes a call
 * into C++, and the Map that it is looked up in must then hash it again. A string that is used again needs neither.
 */

const MAX_BYTES = 48;
const SLOTS = 512;

const recent = new Array<string>(SLOTS).fill('');

/** False for any text beyond ASCII, whose characters are not its bytes. */
function isAsciiOf(text: string, bytes: Buffer, start: number, end: number): boolean {
  if (text.length !== end - start) return false;
  // From the end, where names that share a prefix differ.
  for (let at = end - 1; at >= start; at--) {
    const byte = bytes[at] as number;
    if (byte >= 0x80 || byte !== text.charCodeAt(at - start)) return false;
  }
  return true;
}

/** The same as `bytes.toString('utf8', start, end)`, and faster for a short text that has been read lately. */
export function readText(bytes: Buffer, start: number, end: number): string {
  const length = end - start;
  if (length > MAX_BYTES || length <= 0) return bytes.toString('utf8', start, end);
  let hash = length * 31 + (bytes[start] as number);
  for (let at = Math.max(start, end - 4); at < end; at++) hash = hash * 31 + (bytes[at] as number);
  const slot = hash & (SLOTS - 1);
  const known = recent[slot] as string;
  return isAsciiOf(known, bytes, start, end) ? known : (recent[slot] = bytes.toString('utf8', start, end));
}

/** Writes a short ASCII text with no call into C++. False, with any bytes left there, for other text. */
export function writeShortAscii(text: string, into: Buffer, at: number): boolean {
  if (text.length > MAX_BYTES) return false;
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code >= 0x80) return false;
    into[at + index] = code;
  }
  return true;
}
