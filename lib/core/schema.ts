/** The primitive field types, and the JavaScript type of each. */
interface Primitives {
  /** True or false. */
  boolean: boolean;
  /** A whole number of 32 bits. */
  int: number;
  /** A whole number within JavaScript's safe range. */
  long: number;
  /** Any number. */
  double: number;
  /** Text, sent as UTF-8. */
  string: string;
  /** Bytes. They are copied, so keep a large payload out of the header. */
  bytes: Buffer;
}

/** An Avro type in short form: a primitive's name, `[item]`, `nullable(field)` or a record's fields. */
export type Field = keyof Primitives | readonly [Field] | Nullable<Field> | Fields;

/** A record: the type of each field, by name. The order is part of the encoding. */
export interface Fields {
  readonly [name: string]: Field;
}

/** What `nullable` returns. */
export interface Nullable<F> {
  /** The field's type when it is not null. */
  readonly '?': F;
}

/** Declares a header field that may also be `null`, as in `{ replyTo: nullable('string') }`. */
export const nullable = <const F extends Field>(field: F): Nullable<F> => ({ '?': field });

/** The JavaScript type of a field's values. */
export type ValueOf<F> = F extends keyof Primitives
  ? Primitives[F]
  : F extends readonly [infer Item]
    ? readonly ValueOf<Item>[]
    : F extends Nullable<infer Inner>
      ? ValueOf<Inner> | null
      : { readonly [Name in keyof F]: ValueOf<F[Name]> };

/** A union of records. A value names its record in `type`. The order is part of the encoding. */
export type Variants = Readonly<Record<string, Fields>>;

/** A value of variants that are not known until run time. */
export type AnyVariant = { readonly type: string } & Readonly<Record<string, unknown>>;

/** The JavaScript type of one of the records of `V`: its fields, and its name in `type`. */
export type VariantOf<V extends Variants, Type extends keyof V = keyof V> = string extends keyof V
  ? AnyVariant
  : { [T in Type]: { readonly type: T } & { readonly [Name in keyof V[T]]: ValueOf<V[T][Name]> } }[Type];
