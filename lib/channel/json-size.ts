/** What V8 needs for an item, a property or a container, beside its text. */
const VALUE_BYTES = 16;

const [QUOTE, BACKSLASH, COMMA, COLON, BRACE, BRACKET] = Buffer.from('"\\,:{[');

/** Roughly the heap that this JSON takes once it has been parsed. */
export function parsedBytesOf(json: Buffer): number {
  let values = 0;
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) {
      while (++at < json.length && json[at] !== QUOTE) if (json[at] === BACKSLASH) at++;
    } else if (byte === COMMA || byte === COLON) values++;
    else if (byte === BRACE || byte === BRACKET) values += 2;
  }
  return json.length + values * VALUE_BYTES;
}
