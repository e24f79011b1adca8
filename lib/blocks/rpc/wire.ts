import { variantCodec, recordCodec } from '../../wire/codec.js';

/** `id` numbers the calls of the member that makes them. `args` is the encoded array of arguments. */
export const requestCodec = recordCodec({ id: 'long', service: 'string', method: 'string', args: 'bytes' });

export const replyCodec = variantCodec({
  value: { id: 'long', value: 'bytes' },
  nothing: { id: 'long' },
  error: { id: 'long', code: 'string', message: 'string' },
});

export type WireRequest = Parameters<typeof requestCodec.encode>[0];
export type WireReply = Parameters<typeof replyCodec.encode>[0];
