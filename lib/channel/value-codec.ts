import avsc from 'avsc';
import { messageOf, QuorateError } from '../core/errors.js';
import { describeValue } from '../core/names.js';
import { toJson } from './json.js';

/** Turns a block's values into bytes and back. Every member must use the same one for the same block. */
export interface ValueCodec<T> {
  encode(value: T): Buffer;
  decode(bytes: Buffer): T;
}

export const json: ValueCodec<unknown> = {
  encode: (value) => Buffer.from(toJson('The value', value)),
  decode: (bytes) => JSON.parse(bytes.toString()) as unknown,
};

/** A compact codec that checks each value against an Avro schema. */
export function avro<T = unknown>(schema: object | string): ValueCodec<T> {
  let type: avsc.Type;
  try {
    type = avsc.Type.forSchema(schema as avsc.Schema);
  } catch (cause) {
    throw new QuorateError('BAD_ARGUMENT', `That is not an Avro schema: ${messageOf(cause)}`, { cause });
  }
  const errorHook = (path: string[], part: unknown, expected: avsc.Type): never => {
    const place = path.length > 0 ? ` at .${path.join('.')}` : '';
    const message = `The value${place} is ${describeValue(part)}, but the schema wants ${expected.toString()}.`;
    throw new QuorateError('BAD_ARGUMENT', message);
  };
  return {
    encode(value) {
      type.isValid(value, { errorHook, noUndeclaredFields: true });
      return type.toBuffer(value);
    },
    decode: (bytes) => type.fromBuffer(bytes) as T,
  };
}
