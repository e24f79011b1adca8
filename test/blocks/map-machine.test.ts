import assert from 'node:assert/strict';
import { decodeListing } from '../../lib/blocks/map/listing.js';
import { MapMachine } from '../../lib/blocks/map/map-machine.js';
import { TAKEOVER_BYTES } from '../../lib/blocks/map/takeover.js';
import { chunkCodec, format1ChunkCodec, isExtraChunk, mapQuery } from '../../lib/blocks/map/codecs.js';
import { encodeCommand, readCommand } from '../../lib/blocks/map/command.js';
import { nullable } from '../../lib/core/schema.js';
import { TextBytes } from '../../lib/machines/text-bytes.js';
import { recordCodec } from '../../lib/wire/codec.js';
import { captureOf, contextFor, OverlappingReads, restored, seeded } from '../support/machines.js';

/** The stored format, as a general codec writes it. */
const mapCommand = recordCodec({
  map: 'string',
  json: 'boolean',
  checks: [{ key: 'string', value: nullable('bytes') }],
  writes: [{ key: 'string', value: nullable('bytes'), ttlMs: 'long', ephemeral: 'boolean' }],
});

const MAPS = ['m', 'm\0', 'm\0\x01é'];

function update(machine, context, map, pairs, { ttlMs = 0, ephemeral = false } = {}) {
  const writes = pairs.map(([key, text]) => ({
    key,
    value: text === null ? null : Buffer.from(text),
    ttlMs,
    ephemeral,
  }));
  return machine.apply(mapCommand.encode({ map, json: false, checks: [], writes }), context);
}

const entriesOf = (machine, map) =>
  decodeListing(machine.query(mapQuery.encode({ type: 'entries', map })), String);

const sizeOf = (machine, map) => machine.query(mapQuery.encode({ type: 'size', map }));

function opened() {
  const machine = new MapMachine();
  return [machine, contextFor(machine)];
}

/** What a listener makes of the events. It fails on one that does not follow from those before. */
class Mirror {
  maps = new Map(MAPS.map((map) => [map, new Map()]));

  hear = (change) => {
    if (!change) return;
    const [entries, value, previous] = [
      this.maps.get(change.map),
      change.value?.toString(),
      change.previous?.toString(),
    ];
    assert.equal(previous, entries.get(change.key));
    assert.notEqual(value, previous);
    if (value === undefined) entries.delete(change.key);
    else entries.set(change.key, value);
  };

  assertMatches(machine) {
    for (const [map, entries] of this.maps) {
      assert.deepEqual(new Map(entriesOf(machine, map)), entries);
      assert.equal(sizeOf(machine, map), entries.size);
    }
  }
}

function randomUpdate(random, keys) {
  const pairs = Array.from({ length: random.integer(1, 4) }, () => [
    `k${random.integer(0, keys)}`,
    random.chance(0.3) ? null : `${random.integer(0, 3)}`.repeat(random.pick([0, 1, 900, 5000])),
  ]);
  const life = { ttlMs: random.pick([0, 0, 5, 300]), ephemeral: random.chance(0.2) };
  return [random.pick([MAPS[0], ...MAPS]), pairs, life];
}

describe('A command to a map', () => {
  it('carries a bound in bytes or as a percentage', () => {
    for (const maxBytes of [1, 64, 2 ** 40, -1, -63, -64, -65, -100]) {
      const bytes = encodeCommand(Buffer.from('m'), true, [], [], maxBytes);
      assert.equal(readCommand(bytes, 0, bytes.length).maxBytes, maxBytes);
    }
  });

  it(
    'is written and read as Avro has it',
    seeded(3, (random) => {
      const text = () =>
        random.pick(['a', 'é', '用', '😀']).repeat(random.pick([0, 1, 48, 49, 63, 64, 8192]));
      const some = (make) => Array.from({ length: random.pick([0, 1, 2, 64]) }, make);
      const check = () => ({ key: text(), value: random.chance(0.3) ? undefined : text() });
      const ttlMs = () => random.pick([0, 63, 64, 2 ** 30, 2 ** 31, 2 ** 32 + 1, 2 ** 42]);
      const write = () => ({ ...check(), ttlMs: ttlMs(), ephemeral: random.chance(0.5), pinned: false });
      const converted = (items, keyOf, valueOf, none) =>
        items.map((item) => ({
          ...item,
          key: keyOf(item.key),
          value: item.value === undefined ? none : valueOf(item.value),
        }));
      for (let step = 0; step < 20; step++) {
        const [map, json, checks, writes] = [text(), random.chance(0.5), some(check), some(write)];
        const forCodec = (items) => converted(items, String, (value) => Buffer.from(value), null);
        const expected = mapCommand.encode({ map, json, checks: forCodec(checks), writes: forCodec(writes) });

        const bytesOf = (value) => new TextBytes(value);
        const forWriter = (items) => converted(items, bytesOf, bytesOf);
        assert.ok(encodeCommand(bytesOf(map), json, forWriter(checks), forWriter(writes)).equals(expected));

        const batch = Buffer.concat([Buffer.of(9), expected, Buffer.of(9)]);
        const read = readCommand(batch, 1, batch.length - 1);
        assert.deepEqual(
          [
            read.map,
            read.json,
            converted(read.checks, String, String),
            converted(read.writes, String, String),
          ],
          [map, json, checks, writes],
        );
      }
    }),
  );
});

describe('The machine of the maps', () => {
  it(
    'agrees with a plain model, in its captures too, and counts the same memory after a restore',
    seeded(3, (random) => {
      const [machine, context] = opened();
      const model = new Map(MAPS.map((map) => [map, new Map()]));
      const mirror = new Mirror();
      context.emit = mirror.hear;
      const end = (isOver) => {
        for (const entries of model.values())
          for (const [key, entry] of entries) if (isOver(entry)) entries.delete(key);
      };
      const describe = (one) => [MAPS.map((map) => entriesOf(one, map)), one.dueAt()];
      const reads = new OverlappingReads(random, () => captureOf(machine, describe));
      for (let step = 0; step < 2000; step++) {
        const [map, pairs, life] = randomUpdate(random, 120);
        context.session = random.pick([1, 127, 128, 2 ** 40]);
        update(machine, context, map, pairs, life);
        const lifetime = {
          endsAt: life.ttlMs ? context.expiryTime + life.ttlMs : Infinity,
          session: life.ephemeral && context.session,
        };
        for (const [key, text] of pairs)
          if (text === null) model.get(map).delete(key);
          else model.get(map).set(key, { text, ...lifetime });
        context.expiryTime += random.integer(0, 2);
        machine.advance(context);
        end(({ endsAt }) => endsAt <= context.expiryTime);
        if (random.chance(0.01)) {
          machine.sessionEnded(context);
          end(({ session }) => session === context.session);
        }
        reads.step({ reading: 0.04, most: 4 });
        if (step % 100 !== 0) continue;
        const all = [...model.values()];
        assert.deepEqual(describe(machine), [
          all.map((entries) => Array.from(entries, ([key, { text }]) => [key, text])),
          Math.min(...all.flatMap((entries) => Array.from(entries.values(), ({ endsAt }) => endsAt))),
        ]);
        mirror.assertMatches(machine);
      }
      assert.ok(reads.completed > 3);
      for (const [map, entries] of model)
        update(
          machine,
          context,
          map,
          Array.from(entries.keys(), (key) => [key, null]),
        );
      assert.equal(machine.heldBytes, 0);
    }),
  );

  it(
    'refuses exactly the updates that would grow it past its limit, and changes nothing then',
    seeded(3, (random) => {
      const [machine, context] = opened();
      update(machine, context, 'm', []);
      let refused = 0;
      for (let step = 0; step < 300; step++) {
        const command = randomUpdate(random, 3);
        const trial = restored(new MapMachine(), machine.snapshot());
        update(trial, contextFor(trial), ...command);
        context.limit = random.pick([0, trial.heldBytes - 1, trial.heldBytes]);
        if (trial.heldBytes <= Math.max(context.limit, machine.heldBytes)) {
          update(machine, context, ...command);
          assert.equal(machine.heldBytes, trial.heldBytes);
          continue;
        }
        const state = () => [[...machine.snapshot()], machine.heldBytes, context.events.length];
        const before = state();
        assert.throws(() => update(machine, context, ...command), { code: 'STATE_FULL' });
        assert.deepEqual(state(), before);
        refused++;
      }
      assert.ok(refused > 50);
    }),
  );

  it('writes the chunks that their codec declares, and reads that codec', () => {
    const [machine, context] = opened();
    const lengths = [0, 1, 56, 57, 63, 64, 4089, 4090, 8184, 8185, 70_000];
    const pairs = lengths.map((length) => [`${length}é`.padEnd(length % 100, '.'), 'v'.repeat(length)]);
    update(machine, context, 'm', pairs);
    const chunks = [...machine.snapshot()].filter((chunk) => !isExtraChunk(chunk));
    assert.deepEqual(
      chunks.map((chunk) => chunkCodec.encode(chunkCodec.decode(chunk))),
      chunks,
    );
    assert.deepEqual(entriesOf(restored(new MapMachine(), chunks), 'm'), pairs);
  });

  it(
    'refuses a command that its codec refuses, and changes nothing then',
    seeded(3, (random) => {
      const [machine, context] = opened();
      for (let step = 0; step < 300; step++) {
        const write = {
          key: 'k',
          value: Buffer.alloc(random.pick([0, 70])),
          ttlMs: 2 ** 42,
          ephemeral: true,
        };
        const whole = mapCommand.encode({ map: 'm', json: false, checks: [], writes: [write, write] });
        // The bytes after a command belong to the next.
        const batch = Buffer.concat([Buffer.of(9), whole, Buffer.of(0)]);
        const end = random.pick([random.integer(1, whole.length), batch.length]);
        assert.equal(mapCommand.decode(batch.subarray(1, end)), undefined);
        assert.throws(() => machine.applyInPlace(batch, 1, end, context), /cannot read/);
      }
      assert.deepEqual([machine.heldBytes, context.events], [0, []]);
    }),
  );

  it('expires entries by time, then map, then key, as < orders those', () => {
    const [machine, context] = opened();
    const names = ['m\uffff', 'm😀', 'm\0', 'm', 'l'.repeat(255)];
    const keys = ['\uffff', '😀', '', 'é', 'k'.repeat(2000)];
    for (const map of names) for (const key of keys) update(machine, context, map, [[key, '']], { ttlMs: 2 });
    update(machine, context, 'z', [['z', '']], { ttlMs: 1 });
    context.events.length = 0;
    context.expiryTime += 2;
    machine.advance(context);
    assert.deepEqual(
      context.events.map(({ map, key }) => [map, key]),
      [['z', 'z'], ...names.sort().flatMap((map) => keys.toSorted().map((key) => [map, key]))],
    );
  });

  it('restores format 1 with its order of keys and its lifetimes', () => {
    const entry = (key, expiresAt, session) => ({ key, value: Buffer.from(key), expiresAt, session });
    const chunks = [
      [entry('z', 0, 0), entry('ttl', 5, 0)],
      [entry('own', 0, 7), entry('a', 0, 0)],
    ];
    const old = restored(
      new MapMachine(),
      chunks.map((entries) => format1ChunkCodec.encode({ map: 'm', entries })),
    );
    const machine = restored(new MapMachine(), old.snapshot());
    const context = { ...contextFor(machine), session: 7, expiryTime: 5 };
    const keys = () =>
      entriesOf(machine, 'm')
        .map(([key]) => key)
        .join();
    update(machine, context, 'm', [['b', '']]);
    assert.equal(keys(), 'z,ttl,own,a,b');
    machine.advance(context);
    assert.equal(keys(), 'z,own,a,b');
    machine.sessionEnded(context);
    assert.equal(keys(), 'z,a,b');
  });
});

describe('Maps that take over from older ones', () => {
  function oldAndNew(random) {
    const [machine, context] = opened();
    const mirror = new Mirror();
    const write = () => {
      for (let step = 0; step < 200; step++) update(machine, context, ...randomUpdate(random, 100));
    };
    write();
    for (const event of context.events) mirror.hear(event);
    const old = restored(new MapMachine(), machine.snapshot());
    write();
    if (random.chance(0.5))
      update(
        machine,
        context,
        MAPS[1],
        entriesOf(machine, MAPS[1]).map(([key]) => [key, null]),
      );
    return { old, mirror, chunks: [...machine.snapshot()] };
  }

  it(
    'leave the older ones readable as they were, and then emit each difference once',
    seeded(6, (random) => {
      const { old, mirror, chunks } = oldAndNew(random);
      const next = new MapMachine();
      next.takeOver(old, () => assert.fail('A small difference was published early.'));
      for (const chunk of chunks) {
        next.restore(chunk);
        mirror.assertMatches(old);
      }
      for (const change of next.replaces(old)) mirror.hear(change);
      mirror.assertMatches(next);
    }),
  );

  it(
    'emit the right differences after a restore was abandoned',
    seeded(6, (random) => {
      const { old, mirror, chunks } = oldAndNew(random);
      const [abandoned, next] = [new MapMachine(), new MapMachine()];
      abandoned.takeOver(old, mirror.hear);
      restored(abandoned, chunks.slice(0, random.integer(1, chunks.length)));
      if (random.chance(0.5)) {
        next.takeOver(old, mirror.hear);
        restored(next, chunks);
      }
      for (const change of next.replaces(old)) mirror.hear(change);
      mirror.assertMatches(next);
    }),
  );

  const VALUE_BYTES = 100_000;

  /** `placeOf` gives the map and the key of each entry. */
  function filled(round, placeOf) {
    const [machine, context] = opened();
    for (let number = 0; number < 220; number++) {
      const [map, key] = placeOf(number);
      update(machine, context, map, [[key, Buffer.alloc(VALUE_BYTES, round)]]);
    }
    return [machine, context];
  }

  for (const [what, oldPlace, newPlace] of [
    ['values and some keys', (n) => [MAPS[n % 3], `${n}`], (n) => [MAPS[n % 3], `${n + 30}`]],
    ['keys, which come first', (n) => ['m', `old ${n}`], (n) => ['m', `new ${n}`]],
    ['maps', (n) => [MAPS[0], `${n}`], (n) => [MAPS[1], `${n}`]],
  ]) {
    it(`publish a large difference as they go, and keep little of it, with new ${what}`, () => {
      const [[old, { events }], [source]] = [filled('1', oldPlace), filled('2', newPlace)];
      const [mirror, next, told] = [new Mirror(), new MapMachine(), new Set()];
      for (const event of events) mirror.hear(event);
      let unpublishedBytes = events.length * VALUE_BYTES;
      const hear = (change) => {
        mirror.hear(change);
        assert.ok(!told.has(change.map + change.key));
        told.add(change.map + change.key);
        unpublishedBytes -= change.previous?.length ?? 0;
      };
      next.takeOver(old, (change) => {
        hear(change);
        assert.deepEqual(old.peek(change.map, change.key)?.toBuffer(), change.value);
      });
      for (const chunk of source.snapshot()) {
        next.restore(chunk);
        assert.ok(unpublishedBytes + next.heldBytes <= old.heldBytes + TAKEOVER_BYTES + 2 * VALUE_BYTES);
      }
      mirror.assertMatches(old);
      for (const change of next.replaces(old)) if (change) hear(change);
      mirror.assertMatches(next);
    });
  }
});
