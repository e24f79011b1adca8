import assert from 'node:assert/strict';
import fc from 'fast-check';
import { cbor } from '../../lib/index.js';

describe('The cbor codec', () => {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom(null, undefined, true),
      fc.string({ unit: 'grapheme' }),
      fc.double().filter((number) => !Object.is(number, -0)),
      fc.bigInt(),
      fc.bigInt(-5n, 5n),
      fc.date({ min: new Date('0001-01-01'), max: new Date('9999-12-31'), noInvalidDate: true }),
      fc.uint8Array(),
      fc.uint8Array().map((bytes) => Buffer.from(bytes)),
      fc.array(tie('value')),
      fc.array(tie('value')).map((items) => new Set(items)),
      fc.array(fc.tuple(tie('value'), tie('value')), { maxLength: 3 }).map((pairs) => new Map(pairs)),
      fc
        .array(fc.tuple(fc.constantFrom('a', '', '1', 'é', 'constructor', 'toJSON'), tie('value')))
        .map((pairs) => Object.fromEntries(pairs)),
    ),
  }));

  it('gives back what went in', () => {
    const codec = cbor();
    fc.assert(
      fc.property(value, (given) => assert.deepEqual(codec.decode(codec.encode(given)), given)),
      { seed: 1, numRuns: 1000 },
    );
  });

  it('stores standard CBOR, which must not change', () => {
    const given = { at: new Date(1500), ids: new Set([1n]), by: new Map([[1, Buffer.of(7)]]) };
    const stored = 'a3626174c1fb3ff800000000000063696473d90102811b0000000000000001626279d90103a1014107';
    assert.equal(cbor().encode(given).toString('hex'), stored);
    assert.deepEqual(cbor().decode(Buffer.from(stored, 'hex')), given);
  });

  it('refuses what it would change, and says where that is', () => {
    const cyclic = new Set();
    cyclic.add(cyclic);
    for (const [given, message] of [
      [{ links: [new URL('http://localhost')] }, /at \.links\.0 is /],
      [new Map([['k', () => 1]]), /Function/],
      [JSON.parse('{"__proto__": 1}'), /__proto__/],
      [[new Date(NaN)], /Invalid Date/],
      ['\ud800', /would change/],
      ['\ufeff'.padEnd(100), /byte order mark/],
      [new (class extends Array {})(), /would change/],
      [cyclic, /cyclic/],
    ])
      assert.throws(() => cbor().encode(given), { code: 'BAD_ARGUMENT', message });
  });
});
