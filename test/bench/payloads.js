const LINE_BYTES = 64;
const FILL = 'x'.charCodeAt(0);

export const payloadOf = (bytes) => Buffer.alloc(bytes, FILL);

/** Checks a byte in each cache line, so that the whole payload is fetched from memory. GroupDriver.java does the same. */
export function read(payload) {
  for (let at = payload.length - 1; at >= 0; at -= LINE_BYTES)
    if (payload[at] !== FILL) throw new Error('A payload has changed on its way.');
}
