import assert from 'node:assert/strict';
import fc from 'fast-check';
import { readText } from '../../lib/util/short-text.js';
import { recordCodec } from '../../lib/wire/codec.js';

describe('Short text', () => {
  it('is read as UTF-8, whatever was read before', () => {
    // Few distinct bytes, so that texts often share a slot. C3 A9 is "é", whose own code is E9.
    const texts = fc.array(fc.constantFrom(0x61, 0x62, 0xc3, 0xa9, 0xe9), { maxLength: 8 });
    fc.assert(
      fc.property(texts, (text) => {
        const bytes = Buffer.from([0x61, ...text, 0x61]);
        assert.equal(readText(bytes, 1, bytes.length - 1), Buffer.from(text).toString());
      }),
      { seed: 1, numRuns: 5000 },
    );
  });

  it('survives a codec at every length, and stays intact while later values are encoded', () => {
    const codec = recordCodec({ before: 'int', text: 'string', after: 'int' });
    const lengths = [...Array(140).keys(), 4000, 4096, 8190, 8192, 20_000];
    const values = ['a', 'é', '😀'].flatMap((unit) =>
      lengths.map((length) => ({ before: 1, text: 'x'.repeat(length) + unit, after: length })),
    );
    const encoded = values.map((value) => codec.encode(value));
    assert.deepEqual(
      encoded.map((bytes) => ({ ...codec.decode(bytes) })),
      values,
    );
  });
});
