import { Buffer } from 'node:buffer';
import type avsc from 'avsc';
import { messageOf, QuorateError } from '../core/errors.js';
import { describeValue } from '../core/names.js';
import '../util/bundle-require.cjs';
import avroTypes from '../wire/avro-types.cjs';
import { toJson } from './json.js';

/** Turns a block's values into bytes and back. Every member must use the same codec for the same block. */
export interface ValueCodec<T> {
  /** Returns the bytes of a value. If it throws, the call that passed the value fails. */
  encode(value: T): Uint8Array;
  /** Returns the value that `encode` made these bytes from. */
  decode(bytes: Buffer): T;
}

/** A codec whose `encode` is known to return a Buffer. */
export interface CheckedCodec<T> extends ValueCodec<T> {
  encode(value: T): Buffer;
}

const json: ValueCodec<unknown> = {
  encode: (value) => Buffer.from(toJson('The value', value)),
  decode: (bytes) => JSON.parse(bytes.toString()) as unknown,
};

/** Wraps a block's codec, or the JSON codec by default, and checks that `encode` returns bytes. */
export function checkedCodec<T>(codec = json as ValueCodec<T>): CheckedCodec<T> {
  const given = codec as Partial<ValueCodec<T>> | null;
  if (typeof given?.encode !== 'function' || typeof given.decode !== 'function') {
    throw new QuorateError(
      'BAD_ARGUMENT',
      'A codec is { encode, decode }, such as avro(schema). Leave it out for JSON.',
    );
  }
  return {
    encode(value: T): Buffer {
      const bytes: unknown = codec.encode(value);
      if (Buffer.isBuffer(bytes)) return bytes;
      if (bytes instanceof Uint8Array) return Buffer.from(bytes);
      throw new QuorateError(
        'BAD_ARGUMENT',
        `The codec must encode to bytes, not to ${describeValue(bytes)}.`,
      );
    },
    decode: (bytes) => codec.decode(bytes),
  };
}

/** Makes a codec from an Avro schema. It is more compact than JSON, and refuses a value that does not fit the schema. */
export function avro<T = unknown>(schema: object | string): ValueCodec<T> {
  let type: avsc.Type;
  try {
    type = avroTypes.Type.forSchema(schema as avsc.Schema);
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
