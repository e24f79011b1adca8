import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { defineLayer } from '../../lib/core/layer.js';
import { limits } from '../../lib/core/limits.js';
import { option } from '../../lib/core/options.js';

/** Undefined unless the bytes inflate to exactly that size. No more than that is ever allocated. */
function inflate(bytes: Buffer, size: number): Buffer | undefined {
  try {
    const inflated =
      size > 0 && size <= limits.payloadBytes ? inflateRawSync(bytes, { maxOutputLength: size }) : undefined;
    return inflated?.length === size ? inflated : undefined;
  } catch {
    return undefined;
  }
}

export const compress = defineLayer(
  {
    name: 'COMPRESS',
    summary:
      'Compresses payloads with deflate. Above FRAG it saves the most, but blocks the event loop while it compresses a whole message. Below NAKACK it compresses one fragment at a time.',
    options: {
      compression_level: option
        .integer({ max: 9 })
        .default(1)
        .describe('The level of deflate, from 1 (fastest) to 9 (smallest).'),
      min_size: option.size({ min: 0 }).default(500).describe('Payloads below this size are not compressed.'),
    },
    everywhere: true,
    header: { deflated: { size: 'long' } },
  },
  (stack, { compression_level: level, min_size: minBytes }) => ({
    down(message) {
      const size = message.payload.length;
      const payload = size >= minBytes ? deflateRawSync(message.payload, { level }) : message.payload;
      if (payload.length < size) stack.down({ ...message, payload }, { type: 'deflated', size });
      else stack.down(message);
    },
    up(message, { size }) {
      const payload = inflate(message.payload, size);
      if (payload) stack.up({ ...message, payload });
      else stack.drop('a compressed message that is damaged, or inflates past its stated size or the limit');
    },
  }),
);
