import { expect } from 'chai';
import fc from 'fast-check';
import { QuorateError } from '../../lib/core/errors.js';

/** FUZZ_RUNS is the number of inputs for a cheap property, and FUZZ_SEED picks them. */
const RUNS = Number(process.env.FUZZ_RUNS ?? 1000);
export const SEED = Number(process.env.FUZZ_SEED ?? 1);

/** A property whose runs cost `cost` times the usual gets so many fewer. */
export const runs = (cost = 1) => ({ seed: SEED, numRuns: Math.ceil(RUNS / cost) });

/** No input here is longer than a few kilobytes. */
const MOST_BYTES = 2 ** 20;

/** Fails if `action` asks for a large buffer, even if it catches the refusal. */
export async function frugally(action) {
  const originals = {
    alloc: Buffer.alloc,
    allocUnsafe: Buffer.allocUnsafe,
    allocUnsafeSlow: Buffer.allocUnsafeSlow,
  };
  let largest = 0;
  for (const [name, original] of Object.entries(originals)) {
    Buffer[name] = (size, ...rest) => {
      if (size > largest) largest = size;
      return original(size, ...rest);
    };
  }
  try {
    await action();
  } finally {
    Object.assign(Buffer, originals);
  }
  expect(largest, 'the largest allocation').to.be.at.most(MOST_BYTES);
}

export const survives = (inputs, parse, cost = 1) =>
  frugally(() =>
    fc.assert(
      fc.asyncProperty(inputs, async (input) => void (await parse(input))),
      runs(cost),
    ),
  );

/** The result of `action`, or undefined if it is refused with one of these codes. */
export async function orRefusal(codes, action) {
  try {
    return await action();
  } catch (error) {
    if (!(error instanceof QuorateError && codes.includes(error.code))) throw error;
  }
}

export const bytes = (maxLength = 64) => fc.uint8Array({ maxLength }).map((array) => Buffer.from(array));

/** Lengths and counts at their edges: Avro's -1, -2, -3 and huge ones, words in both byte orders, and doubles. */
const EDGES =
  '00 01 03 05 7f 80 ff feffffff07 ffffffff0f feffffffffffff1f ffffffff ffffff7f 7fffffff 80000000 00000000 000000000000f87f 000000000000f0ff'
    .split(' ')
    .map((hex) => Buffer.from(hex, 'hex'));

/** A function that makes a few edits to any bytes. `pieces` are what it may put in. */
export function edits(pieces = fc.oneof(fc.constantFrom(...EDGES), bytes(4))) {
  const edit = fc.record({
    kind: fc.constantFrom(
      'overwrite',
      'overwrite',
      'overwrite',
      'replace',
      'insert',
      'delete',
      'repeat',
      'cut',
    ),
    place: fc.noBias(fc.nat()),
    length: fc.integer({ min: 1, max: 40 }),
    piece: pieces.map((piece) => Buffer.from(piece)),
  });
  const apply = (input, { kind, place, length, piece }) => {
    const at = place % (input.length + 1);
    const rest = {
      overwrite: [piece, input.subarray(at + piece.length)],
      replace: [piece, input.subarray(at + 1)],
      insert: [piece, input.subarray(at)],
      delete: [input.subarray(at + length)],
      repeat: [input.subarray(at, at + length), input.subarray(at)],
      cut: [],
    }[kind];
    return Buffer.concat([input.subarray(0, at), ...rest]);
  };
  return fc.array(edit, { minLength: 1, maxLength: 3 }).map((list) =>
    Object.assign((input) => list.reduce(apply, Buffer.from(input)), {
      [fc.toStringMethod]: () => fc.stringify(list),
    }),
  );
}

/** Mostly edits, and sometimes noise in place of the whole. */
export const changes = fc.oneof(
  { weight: 9, arbitrary: edits() },
  { weight: 1, arbitrary: bytes().map((noise) => () => noise) },
);

export const editOne = (parts, place, edit) =>
  parts.with(place % parts.length, edit(parts[place % parts.length]));

/** Mostly edits of valid input, and some noise. */
export const spoilt = (valid, pieces = undefined) =>
  fc.oneof(
    { weight: 1, arbitrary: bytes() },
    { weight: 5, arbitrary: fc.tuple(valid, edits(pieces)).map(([input, edit]) => edit(input)) },
  );

const PRIMITIVES = {
  boolean: fc.boolean(),
  int: fc.oneof(fc.integer({ min: -1, max: 9 }), fc.integer()),
  long: fc.oneof(fc.integer({ min: -1, max: 9 }), fc.integer({ min: -(2 ** 51), max: 2 ** 51 })),
  double: fc.double(),
  string: fc.oneof(fc.constantFrom('', 'A', 'B', 'C', '__proto__'), fc.string()),
  bytes: bytes(16),
};

/** Well-formed values of a field of `lib/core/schema.ts`. */
export function valuesOf(field) {
  if (typeof field === 'string') return PRIMITIVES[field];
  if (Array.isArray(field)) return fc.array(valuesOf(field[0]), { maxLength: 3 });
  if ('?' in field) return fc.option(valuesOf(field['?']));
  return fc.record(Object.fromEntries(Object.entries(field).map(([name, inner]) => [name, valuesOf(inner)])));
}

export const variantsOf = (variants) =>
  fc.oneof(
    ...Object.entries(variants).map(([type, fields]) =>
      valuesOf(fields).map((value) => ({ ...value, type })),
    ),
  );
