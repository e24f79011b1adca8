import { Buffer } from 'node:buffer';
import type avro from 'avsc';
import type { Field, Fields, Nullable, ValueOf, VariantOf, Variants } from '../core/schema.js';
import '../util/bundle-require.cjs';
import avroTypes from './avro-types.cjs';
import { BufferView } from '../util/buffer-view.js';
import { readText, writeShortAscii } from '../util/short-text.js';
import { failureOf } from '../core/system-errors.js';

const { Type } = avroTypes;

/** Encodes values of one declared type, in Avro. */
export interface Codec<T> {
  encode(value: T): Buffer;
  /** Undefined unless the bytes from `start` to `end` are exactly one valid value. Safe on any input. */
  decode(bytes: Buffer, start?: number, end?: number): T | undefined;
}

/** avsc's cursor over the bytes. It runs past their end if they are too few. */
interface Tap {
  readonly buf: Buffer;
  pos: number;
  readLong(): number;
  writeLong(value: number): void;
}

/** The methods that avsc's generated code calls for each field. */
interface FieldType {
  _read(tap: Tap): unknown;
  _write(tap: Tap, value: unknown): void;
}

/** An avsc type is frozen, so its methods are overridden on an object that inherits from it. */
const overriding = (type: avro.Type, methods: Partial<FieldType>): avro.Type =>
  Object.create(type, Object.getOwnPropertyDescriptors(methods)) as avro.Type;

/** avsc generates code for every type, so a ban on that shows here, while this module loads. */
function firstType(): avro.Type {
  try {
    return Type.forSchema('string');
  } catch (cause) {
    throw failureOf('INVARIANT_BROKEN', 'Cannot load Quorate', cause);
  }
}

const plainString = firstType();

const stringType = overriding(plainString, {
  _read(tap) {
    const length = tap.readLong();
    if (!(length >= 0 && length <= tap.buf.length - tap.pos)) throw new RangeError('bad string length');
    return readText(tap.buf, tap.pos, (tap.pos += length));
  },
  _write(tap, value) {
    // The length of a short text takes one byte.
    if (typeof value !== 'string' || !writeShortAscii(value, tap.buf, tap.pos + 1))
      return (plainString as unknown as FieldType)._write(tap, value);
    tap.writeLong(value.length);
    tap.pos += value.length;
  },
});

/**
 * avsc trusts an array's count, so a few bad bytes could block the process for minutes. Every item takes
 * at least a byte, which bounds the count by the bytes left.
 */
function boundedArray(items: avro.Type): avro.Type {
  const _read = (tap: Tap): unknown[] => {
    const values: unknown[] = [];
    for (let count = tap.readLong(); count !== 0; count = tap.readLong()) {
      if (!(count > 0 && count <= tap.buf.length - tap.pos)) throw new RangeError('bad array count');
      while (count-- > 0) values.push((items as unknown as FieldType)._read(tap));
    }
    return values;
  };
  return overriding(Type.forSchema({ type: 'array', items }), { _read });
}

const isArray = (field: Field): field is readonly [Field] => Array.isArray(field);
const isNullable = (field: Fields | Nullable<Field>): field is Nullable<Field> => '?' in field;

let recordCount = 0;

function recordType(fields: Fields, tag?: string): avro.Type {
  const all = Object.entries(fields).map(([name, field]) => ({ name, type: avroType(field) }));
  if (tag !== undefined) {
    all.unshift({ name: 'type', type: Type.forSchema({ type: 'enum', symbols: [tag] } as avro.Schema) });
  }
  // avsc puts the name into the code that it generates. Records with equal code would share V8's type feedback.
  return Type.forSchema({ type: 'record', name: `Record${++recordCount}`, fields: all });
}

/** avsc compiles several functions for each record, and a member never meets most of the records that are declared. */
function lazyRecordType(fields: Fields, tag?: string): () => avro.Type {
  let type: avro.Type | undefined;
  return () => (type ??= recordType(fields, tag));
}

function avroType(field: Field): avro.Type {
  if (typeof field === 'string') return field === 'string' ? stringType : Type.forSchema(field);
  if (isArray(field)) return boundedArray(avroType(field[0]));
  if (isNullable(field)) return Type.forSchema(['null', avroType(field['?'])] as avro.Schema);
  return recordType(field);
}

/**
 * Values are encoded one after another into a slab, which saves a copy and is several times faster than `toBuffer`. As
 * with Node's pool, a value that is kept keeps its whole slab alive.
 */
const SLAB_BYTES = 8192;
let slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
let slabMemory = slab.buffer;
let slabUsed = 0;

/** Leaves `offset` bytes free at the start of the result. */
function encodeAt(type: avro.Type, value: unknown, offset: number): Buffer {
  const start = slabUsed;
  const end = type.encode(value, slab, start + offset);
  if (end >= 0 && end - start < SLAB_BYTES / 2)
    return new BufferView(slabMemory, start, (slabUsed = end) - start);
  // A negative end is the number of bytes that did not fit.
  const length = (end < 0 ? SLAB_BYTES - end : end) - start;
  if (length < SLAB_BYTES / 2) {
    slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
    slabMemory = slab.buffer;
    slabUsed = 0;
    return encodeAt(type, value, offset);
  }
  const large = Buffer.allocUnsafeSlow(length);
  type.encode(value, large, offset);
  return large;
}

function decodeAt(type: avro.Type, bytes: Buffer, start: number, end: number): unknown {
  try {
    const decoded = type.decode(bytes, start);
    return decoded.offset === end ? decoded.value : undefined;
  } catch {
    return undefined;
  }
}

export function recordCodec<const F extends Fields>(fields: F): Codec<ValueOf<F>> {
  const type = lazyRecordType(fields);
  return {
    encode: (value) => encodeAt(type(), value, 0),
    decode: (bytes, start = 0, end = bytes.length) =>
      decodeAt(type(), bytes, start, end) as ValueOf<F> | undefined,
  };
}

/** Throws now what the codec of a faulty declaration would throw on first use. */
export function checkVariants(variants: Variants): void {
  for (const [tag, fields] of Object.entries(variants)) recordType(fields, tag);
}

/** One byte for the variant's place in the declaration, then its record. */
export function variantCodec<const V extends Variants>(variants: V): Codec<VariantOf<V>> {
  const types = Object.entries(variants).map(([tag, fields]) => lazyRecordType(fields, tag));
  const indexes = new Map<unknown, number>(Object.keys(variants).map((tag, index) => [tag, index]));
  return {
    encode(value) {
      const index = indexes.get(value.type) ?? -1;
      const type = types[index]?.();
      if (!type)
        throw new TypeError(`"${String(value.type)}" is none of ${Object.keys(variants).join(', ')}`);
      const bytes = encodeAt(type, value, 1);
      bytes[0] = index;
      return bytes;
    },
    decode(bytes, start = 0, end = bytes.length) {
      const type = types[bytes[start] ?? -1]?.();
      return type && (decodeAt(type, bytes, start + 1, end) as VariantOf<V> | undefined);
    },
  };
}
