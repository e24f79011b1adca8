import assert from 'node:assert/strict';
import { ByteStore } from '../../lib/blocks/store/byte-store.js';
import { CapturableMap } from '../../lib/blocks/store/capturable-map.js';
import { CapturableStore } from '../../lib/blocks/store/capturable-store.js';
import { captureWith } from '../../lib/blocks/store/capture.js';
import { encodeLength } from '../../lib/blocks/store/lengths.js';
import { concat, Span } from '../../lib/blocks/store/span.js';
import { recordCodec } from '../../lib/wire/codec.js';
import { OverlappingReads, seeded } from '../support/machines.js';

const UNITS = [...'ab\0\x7f\x80é\u07ff\u0800\ue000\ufffd\uffff😀\u{10ffff}'];
const LONG_PREFIX = 'p'.repeat(40_000);
/** Whole pages, and whole branches, then have keys that begin alike. */
const PREFIXES = ['', '', 'shared/', 'shared/by/more/', 'shared/by/😀'];

function keysOf(random, count) {
  const word = () => Array.from({ length: random.integer(0, 6) }, () => random.pick(UNITS)).join('');
  return Array.from(
    { length: count },
    () => (random.chance(0.003) ? LONG_PREFIX : random.pick(PREFIXES)) + word(),
  );
}

/** Mostly short. Some are near the longest that a page holds. */
function valueOf(random) {
  const [least, most] = random.chance(0.9)
    ? [0, 150]
    : random.pick([
        [0, 0],
        [4090, 4100],
        [200, 9000],
      ]);
  return `${random.integer(0, 1e9)}`.repeat(most).slice(0, random.integer(least, most));
}

const sorted = (model) => [...model].sort(([a], [b]) => (a < b ? -1 : 1));
const asText = ([key, value]) => [key, value.toString()];

/** The store grows in the first half of the steps, and shrinks in the second. */
function change(random, store, model, key, progress) {
  if (random.chance(progress < 0.5 ? 0.15 : 0.9))
    return assert.equal(store.delete(Span.of(key)), model.delete(key));
  const value = valueOf(random);
  const [bytes, cut] = [Buffer.from(value), random.integer(0, 30)];
  store.set(Span.of(key), Span.of(bytes.subarray(0, cut)), Span.of(bytes.subarray(cut)));
  model.set(key, value);
}

describe('ByteStore', () => {
  it(
    'agrees with a Map, and orders keys as < does',
    seeded(4, (random) => {
      const [store, model, keys] = [new ByteStore(), new Map(), keysOf(random, 1500)];
      for (let step = 0; step < 8000; step++) {
        const [key, other] = [random.pick(keys), random.pick(keys)];
        if (random.chance(0.5)) assert.equal(store.get(Span.of(key)) !== undefined, model.has(key));
        change(random, store, model, key, step / 8000);
        assert.equal(store.get(Span.of(other))?.toString(), model.get(other));
        assert.equal(store.size, model.size);
        if (step % 800 !== 0) continue;
        const rest = sorted(model).filter(([one]) => one >= other);
        assert.deepEqual(Array.from(store.entries(other), asText), rest);
        const ends = [store.firstKey()?.toString(), store.lastKey()?.toString()];
        assert.deepEqual(ends, [sorted(model)[0]?.[0], sorted(model).at(-1)?.[0]]);
      }
      assert.deepEqual(Array.from(store.entries(), asText), sorted(model));
    }),
  );

  it('finds keys next to a prefix that a whole branch shares', () => {
    const store = new ByteStore();
    const padding = Span.of(Buffer.alloc(4000));
    const keys = ['a/', 'a/long/prefix/', 'b'].flatMap((prefix) =>
      Array.from({ length: 600 }, (_, number) => prefix + number),
    );
    for (const key of keys) store.set(Span.of(key), padding);
    const strangers = keys.flatMap((key) => [`A${key.slice(1)}`, key.replace(/.(\d+)$/, '.$1'), `${key}\0`]);
    for (const key of strangers) assert.equal(store.get(Span.of(key)), undefined);
    for (const key of new Set(strangers)) store.set(Span.of(key));
    assert.deepEqual(
      Array.from(store.entries(), ([key]) => key),
      [...new Set([...keys, ...strangers])].sort(),
    );
  });

  it('writes a long value over one of about its length, and keeps no allocation that it would half fill', () => {
    const [store, key] = [new ByteStore(), Span.of('k')];
    const memoryFor = (length) => {
      store.set(key, Span.of(Buffer.alloc(length, length)));
      assert.deepEqual(store.get(key).toBuffer(), Buffer.alloc(length, length));
      return store.get(key).bytes;
    };
    const first = memoryFor(10_000);
    assert.ok(memoryFor(9900) === first && memoryFor(10_000) === first);
    assert.deepEqual([memoryFor(10_001).length, memoryFor(5000).length], [10_001, 5000]);
  });

  it('grows to three levels of branches and back, in any order of keys', () => {
    const count = 12_000;
    const keyOf = (number) => String(number).padStart(5, '0');
    const padding = Span.of(Buffer.alloc(4000));
    for (const stride of [1, count - 1, 7919]) {
      const store = new ByteStore();
      const order = Array.from({ length: count }, (_, step) => keyOf((step * stride) % count));
      for (const key of order) store.set(Span.of(key), Span.of(key), padding);
      for (const key of order) if (key % 100 !== 0) assert.ok(store.delete(Span.of(key)));
      assert.deepEqual(
        Array.from(store.entries(), ([key, value]) => [key, value.slice(0, 5).toString()]),
        Array.from({ length: count / 100 }, (_, place) => Array(2).fill(keyOf(100 * place))),
      );
      for (const [key] of store.entries()) store.delete(Span.of(key));
      assert.deepEqual([store.size, [...store.entries()]], [0, []]);
    }
  });

  it(
    'gives the next key at each step of an iteration, whatever has changed since the last',
    seeded(3, (random) => {
      const [store, model, keys] = [new ByteStore(), new Map(), keysOf(random, 400)];
      for (const key of keys) change(random, store, model, key, 0);
      let last;
      const next = () => sorted(model).find(([key]) => last === undefined || key > last);
      for (const entry of store.entries()) {
        assert.deepEqual(asText(entry), next());
        last = entry[0];
        while (random.chance(0.6)) change(random, store, model, random.pick(keys), random.fraction());
      }
      assert.equal(next(), undefined);
    }),
  );
});

describe('A cursor', () => {
  const entriesCodec = recordCodec({ entries: [{ key: 'string', value: 'string' }] });

  it(
    'of a store has the entries of one moment, while the store changes and other cursors are read',
    seeded(4, (random) => {
      const [store, model, keys] = [new CapturableStore(), new Map(), keysOf(random, 500)];
      function* texts(cursor) {
        for (const { count, parts } of cursor) {
          const array = count > 0 ? [encodeLength(count), ...parts] : [];
          const { entries } = entriesCodec.decode(concat([...array, encodeLength(0)]));
          yield entries.map(({ key, value }) => [key, value]);
        }
      }
      const reads = new OverlappingReads(random, () => {
        const expected = sorted(model);
        const { chunks, release } = captureWith((cursors) => texts(store.cursor(cursors)));
        return { items: chunks, release, check: (all) => assert.deepEqual(all.flat(), expected) };
      });
      for (let step = 0; step < 4000; step++) {
        change(random, store, model, random.pick(keys), (step % 2000) / 2000);
        reads.step();
      }
      reads.finish();
      assert.ok(reads.completed > 5);
    }),
  );

  it(
    'of a map has the values and the order of one moment',
    seeded(10, (random) => {
      const map = new CapturableMap();
      const imageOf = ({ number }, key) => [key, number];
      const reads = new OverlappingReads(random, () => {
        const expected = Array.from(map, ([key, value]) => imageOf(value, key));
        const { chunks, release } = captureWith((cursors) => map.cursor(cursors, imageOf));
        return { items: chunks, release, check: (all) => assert.deepEqual(all, expected) };
      });
      for (let step = 0; step < 3000; step++) {
        const key = random.integer(0, 60);
        const value = map.get(key);
        if (!value || random.chance(0.3)) map.set(key, { number: step });
        else if (random.chance(0.5)) {
          map.willChange(key, value);
          value.number = step;
        } else if (map.delete(key) && random.chance(0.4)) map.set(key, value);
        reads.step({ opening: 0.05 });
      }
      assert.ok(reads.completed > 20);
    }),
  );

  it('saves no more values once it is released', () => {
    const map = new CapturableMap().set('before', {}).set('after', {});
    const saved = [];
    const { release } = captureWith((cursors) => map.cursor(cursors, (_, key) => saved.push(key)));
    map.delete('before');
    release();
    map.delete('after');
    assert.deepEqual(saved, ['before']);
  });
});
