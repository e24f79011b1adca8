import { Buffer } from 'node:buffer';
import type { ChunkSize } from '../core/machine.js';

/**
 * The bytes that V8 needs in addition to the text. JSON does not show whether a list stands for an array or a Set, so
 * these figures are close to the cost of hash tables.
 */
const BYTES = { item: 24, key: 32, container: 80 };
/** V8 keeps small integer keys in an array with spare room, holes included, unless they are far apart. */
const ELEMENTS = { bytesPerIndex: 12, mostGap: 1024, mostIndex: 5000 };

const [QUOTE, BACKSLASH, COMMA, COLON, BRACE, END_BRACE, BRACKET] = Buffer.from('"\\,:{}[');
const ZERO = 0x30;
/**
 * The lowest UTF-8 lead byte of a character beyond ASCII, of one beyond Latin-1, and of one that is a UTF-16 surrogate
 * pair.
 */
const FIRST = { beyondAscii: 0xc0, beyondLatin1: 0xc4, ofPair: 0xf0 };

/** The small integer that these bytes spell, or -1. */
function indexAt(json: Buffer, start: number, end: number): number {
  let index = start < end ? 0 : -1;
  for (let at = start; at < end; at++) {
    const digit = (json[at] as number) - ZERO;
    index = index * 10 + digit;
    if (digit < 0 || digit > 9 || index > ELEMENTS.mostIndex) return -1;
  }
  return index;
}

/** Roughly the heap that this JSON takes. One character beyond Latin-1 makes V8 use two bytes for all of a string. */
export function heapBytesOf(json: Buffer): ChunkSize {
  let parsed = 0;
  let characters = json.length;
  let hasWide = false;
  /** The last integer key of the innermost object. `outer` has those of the enclosing objects. Integer keys ascend. */
  let lastIndex = 0;
  const outer: number[] = [];
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) {
      const start = at + 1;
      let surplus = 0;
      let isWide = false;
      for (let next; ++at < json.length && (next = json[at] as number) !== QUOTE;) {
        if (next === BACKSLASH) at++;
        else if (next >= FIRST.beyondAscii) {
          isWide ||= next >= FIRST.beyondLatin1;
          if (next >= FIRST.ofPair) surplus--;
        } else if (next >= 0x80) surplus++;
      }
      characters -= surplus;
      hasWide ||= isWide;
      if (isWide) parsed += at - start - surplus;
      const index = json[at + 1] === COLON ? indexAt(json, start, at) : -1;
      if (index > lastIndex && index - lastIndex < ELEMENTS.mostGap) {
        parsed += (index - lastIndex) * ELEMENTS.bytesPerIndex;
        lastIndex = index;
      }
    } else if (byte === COMMA) parsed += BYTES.item;
    else if (byte === COLON) parsed += BYTES.key;
    else if (byte === BRACKET) parsed += BYTES.container;
    else if (byte === BRACE) {
      parsed += BYTES.container;
      outer.push(lastIndex);
      lastIndex = 0;
    } else if (byte === END_BRACE) lastIndex = outer.pop() ?? 0;
  }
  // A chunk is itself an item of the state.
  return { parsed: parsed + characters + BYTES.item, text: hasWide ? 2 * characters : characters };
}
