import avro from 'avsc';
import type { Field, Fields, Nullable, ValueOf, VariantOf, Variants } from '../core/schema.js';

const { Type } = avro;

/** Encodes values of one declared type, in Avro. */
export interface Codec<T> {
  encode(value: T): Buffer;
  /** Undefined unless the bytes are exactly one valid value. Safe on any input. */
  decode(bytes: Buffer): T | undefined;
}

/** avsc's cursor over the input. */
interface Tap {
  readonly buf: Buffer;
  readonly pos: number;
  readLong(): number;
}

interface Reader {
  _read(tap: Tap): unknown;
}

/**
 * avsc trusts an array's count, so a few bad bytes could block the process for minutes. Every item takes
 * at least a byte, which bounds the count by the bytes left.
 */
function boundedArray(items: avro.Type): avro.Type {
  const _read = (tap: Tap): unknown[] => {
    const values: unknown[] = [];
    for (let count = tap.readLong(); count !== 0; count = tap.readLong()) {
      if (!(count > 0 && count <= tap.buf.length - tap.pos)) throw new RangeError('bad array count');
      while (count-- > 0) values.push((items as unknown as Reader)._read(tap));
    }
    return values;
  };
  // An avsc type is frozen, so the reader is overridden on an object that inherits from it.
  const array = Type.forSchema({ type: 'array', items });
  return Object.create(array, { _read: { value: _read } }) as avro.Type;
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
  if (typeof field === 'string') return Type.forSchema(field);
  if (isArray(field)) return boundedArray(avroType(field[0]));
  if (isNullable(field)) return Type.forSchema(['null', avroType(field['?'])] as avro.Schema);
  return recordType(field);
}

/** Encoding is synchronous, so one scratch buffer serves every codec. It is several times faster than `toBuffer`. */
const scratch = Buffer.allocUnsafeSlow(8192);

/** Leaves `offset` bytes free at the start of the result. */
function encodeAt(type: avro.Type, value: unknown, offset: number): Buffer {
  const end = type.encode(value, scratch, offset);
  if (end < 0) {
    const large = Buffer.allocUnsafe(scratch.length - end);
    type.encode(value, large, offset);
    return large;
  }
  const bytes = Buffer.allocUnsafe(end);
  // A native copy costs more to call than this loop takes on a short value.
  if (end > 64) scratch.copy(bytes, 0, 0, end);
  else for (let i = 0; i < end; i++) bytes[i] = scratch[i] as number;
  return bytes;
}

function decodeAt(type: avro.Type, bytes: Buffer, offset: number): unknown {
  try {
    const decoded = type.decode(bytes, offset);
    return decoded.offset === bytes.length ? decoded.value : undefined;
  } catch {
    return undefined;
  }
}

export function recordCodec<const F extends Fields>(fields: F): Codec<ValueOf<F>> {
  const type = lazyRecordType(fields);
  return {
    encode: (value) => encodeAt(type(), value, 0),
    decode: (bytes) => decodeAt(type(), bytes, 0) as ValueOf<F> | undefined,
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
    decode(bytes) {
      const type = types[bytes[0] ?? -1]?.();
      return type && (decodeAt(type, bytes, 1) as VariantOf<V> | undefined);
    },
  };
}
