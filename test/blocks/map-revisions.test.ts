import assert from 'node:assert/strict';
import { format1ChunkCodec, mapQuery } from '../../lib/blocks/map/codecs.js';
import { encodeCommand, encodeOperation } from '../../lib/blocks/map/command.js';
import { HISTORY_BYTES, MAX_DROPPED_MAPS } from '../../lib/blocks/map/history.js';
import { MapMachine } from '../../lib/blocks/map/map-machine.js';
import { PAGE_BYTES, pageCodec } from '../../lib/blocks/map/pages.js';
import { ENTRIES_PER_STEP } from '../../lib/blocks/map/step.js';
import { captureOf, contextFor, OverlappingReads, restored, seeded } from '../support/machines.js';

/** One replica's maps. */
class Replica {
  constructor(machine = new MapMachine()) {
    this.machine = machine;
    this.context = { ...contextFor(machine), hasListeners: false };
    this.context.hasRoomFor = (bytes) => machine.heldBytes + bytes <= this.context.limit;
  }

  write(map, pairs, { ttlMs = 0, maxBytes = 0, pinned = false } = {}) {
    const writes = pairs.map(([key, value]) => ({
      key: Buffer.from(key),
      value: value === null ? undefined : Buffer.from(value),
      ttlMs,
      ephemeral: false,
      pinned,
    }));
    return this.machine.apply(encodeCommand(Buffer.from(map), false, [], writes, maxBytes), this.context);
  }

  operate(map, operation) {
    const command = encodeOperation(Buffer.from(map), { ttlMs: 0, maxBytes: 0, ...operation });
    return this.machine.apply(command, this.context);
  }

  page = (query) =>
    pageCodec.decode(this.machine.query(mapQuery.encode({ prefix: '', isKeysOnly: false, ...query })));
  list = (map, query) => this.page({ type: 'list', map, after: null, limit: 1e6, ...query });
  keys = (map) => this.list(map).items.map(({ key }) => key);

  get revision() {
    return this.list('').revision;
  }

  changes(map, from, prefix = '') {
    const { items, more, revision } = this.page({ type: 'changes', map, from, prefix });
    return more ? [...items, ...this.changes(map, revision, prefix)] : items;
  }

  copy() {
    const copy = new Replica(restored(new MapMachine(), this.machine.snapshot()));
    copy.context.expiryTime = this.context.expiryTime;
    return copy;
  }

  /** Pushes all earlier changes out of the history. */
  flood() {
    for (let count = 0; count < HISTORY_BYTES / 2 ** 20; count++)
      this.write('busy', [['k', Buffer.alloc(2 ** 20)]]);
  }
}

const COMPACTED = { code: 'COMPACTED' };
const numbered = (count, value = 'v') => Array.from({ length: count }, (_, n) => [`${1e5 + n}`, value]);

describe('The history of the maps', () => {
  it(
    'adds up to the entries, and is the same at a replica that has started from a snapshot',
    seeded(3, (random) => {
      const replicas = [new Replica(), new Replica()];
      const [first] = replicas;
      const names = ['a', 'b', 'bounded'];
      const mirrors = new Map(names.map((map) => [map, { from: 0, entries: new Map() }]));
      const describe = (machine) => names.map((map) => new Replica(machine).list(map));
      const reads = new OverlappingReads(random, () => captureOf(first.machine, describe));
      for (let step = 0; step < 1000; step++) {
        const map = random.pick(names);
        const options = {
          ttlMs: random.pick([0, 30]),
          maxBytes: map === 'bounded' && random.chance(0.9) ? 90_000 : 0,
        };
        const key = () => `k${random.integer(0, 40)}`;
        const pairs = [0, 1].map(() => [
          key(),
          random.chance(0.2) ? null : 'x'.repeat(random.pick([0, 9, 9, 30_000])),
        ]);
        const operation = random.pick([
          ...Array(5),
          { type: 'increment', key: `n${random.integer(0, 3)}`, delta: 1, ...options },
          { type: 'touch', key: key(), ...options, ttlMs: 50 },
          { type: 'clear', prefix: 'k39', from: 'k39', upTo: 0 },
        ]);
        const [one, other] = replicas.map((replica) => {
          replica.context.expiryTime++;
          replica.machine.advance(replica.context);
          return operation ? replica.operate(map, operation) : replica.write(map, pairs, options);
        });
        assert.equal(one, other);
        reads.step({ opening: 0.004, reading: 0.9, most: 6 });
        if (random.chance(0.01)) replicas[1] = replicas[1].copy();
        if (!random.chance(0.1)) continue;
        for (const [name, mirror] of mirrors) {
          const changes = first.changes(name, mirror.from);
          assert.deepEqual(replicas[1].changes(name, mirror.from), changes);
          for (const { key, value, previous, revision } of changes) {
            assert.ok(revision > mirror.from);
            assert.deepEqual(previous, mirror.entries.get(key)?.value ?? null);
            mirror.from = revision;
            if (value) mirror.entries.set(key, { key, value, previous: null, revision });
            else mirror.entries.delete(key);
          }
          assert.deepEqual(
            new Map(first.list(name).items.map((item) => [item.key, { ...item }])),
            mirror.entries,
          );
        }
      }
      reads.finish();
      assert.throws(() => first.changes('a', 0), COMPACTED);
      const extrasOf = ({ machine }) =>
        Buffer.concat([...machine.snapshot()].filter((chunk) => chunk[0] === 3));
      assert.ok(extrasOf(first).equals(extrasOf(replicas[1])));
      assert.equal(first.machine.heldBytes, replicas[1].machine.heldBytes);
    }),
  );

  it('resumes from any revision, also inside one update and across pages', () => {
    const replica = new Replica();
    replica.write('m', numbered(3000, 'v'.repeat(500)));
    const all = replica.changes('m', 0);
    assert.equal(all.length, 3000);
    assert.ok(replica.page({ type: 'changes', map: 'm', from: 0 }).more);
    for (const place of [0, 30, 31, 32, 127, 2500, 2999])
      assert.deepEqual(replica.changes('m', all[place].revision), all.slice(place + 1));
    assert.deepEqual(replica.changes('m', 0, '10299'), all.slice(2990));
  });

  it('stays as it was for a capture, while later changes reuse memory', () => {
    const replica = new Replica();
    replica.write('m', numbered(200, 'v'.repeat(1000)));
    const [before, { chunks }] = [replica.changes('m', 0), replica.machine.capture()];
    for (let round = 0; round < 25; round++) replica.write('m', numbered(200, 'w'.repeat(1000)));
    assert.throws(() => replica.changes('m', 0), COMPACTED);
    assert.deepEqual(new Replica(restored(new MapMachine(), chunks)).changes('m', 0), before);
  });

  it('serves a quiet map beside a busy one, until too many maps have lost changes', () => {
    let replica = new Replica();
    replica.write('quiet', [['k', 'v']]);
    const { revision } = replica;
    replica.flood();
    replica = replica.copy();
    assert.deepEqual(replica.changes('quiet', revision), []);
    assert.throws(() => replica.changes('quiet', revision - 1), COMPACTED);
    for (let map = 0; map <= MAX_DROPPED_MAPS; map++) replica.write(`m${map}`, [['k', 'v']]);
    replica.flood();
    assert.throws(() => replica.copy().changes('m0', revision), COMPACTED);
  });

  it('refuses the revisions that a fork has lost, and goes on above them', () => {
    const parent = new Replica();
    parent.write('m', [['kept', '1']], { ttlMs: 1 });
    const [fork, kept] = [parent.copy(), parent.revision];
    parent.write('m', [['lost', '1']]);
    assert.throws(() => fork.changes('m', parent.revision), COMPACTED);
    fork.context.foundedAt++;
    fork.context.expiryTime++;
    fork.machine.advance(fork.context);
    fork.write('m', [['new', '1']]);
    assert.throws(() => fork.copy().changes('m', parent.revision), COMPACTED);
    assert.deepEqual(
      fork.changes('m', kept).map(({ key, revision }) => [key, revision > parent.revision]),
      [
        ['kept', true],
        ['new', true],
      ],
    );
  });

  it('begins at the same revision, wherever in a log of format 1 a replica has started', () => {
    const replayed = new Replica();
    replayed.context.isFormat1 = true;
    replayed.write('m', [['old', '1']]);
    replayed.write('m', [['ended', '1']], { ttlMs: 1 });
    replayed.context.isFormat1 = false;
    replayed.context.expiryTime++;
    replayed.machine.advance(replayed.context);
    const entries = [{ key: 'old', value: Buffer.from('1'), expiresAt: 0, session: 0 }];
    const late = new Replica(restored(new MapMachine(), [format1ChunkCodec.encode({ map: 'm', entries })]));
    for (const replica of [replayed, late]) {
      assert.ok(replica.list('other').awaitsRevisions);
      replica.write('m', [['new', '1']]);
      assert.throws(() => replica.changes('m', 0), COMPACTED);
    }
    assert.deepEqual(replayed.list('m'), late.list('m'));
    assert.equal(late.list('m').items[1].revision, 1);
  });
});

describe('A page of a map', () => {
  it(
    'has the keys with its prefix that follow `after`, as < orders them',
    seeded(3, (random) => {
      const text = () =>
        Array.from({ length: random.integer(0, 3) }, () => random.pick(['\0', 'a', '😀', '\uffff'])).join('');
      const keys = [...new Set(Array.from({ length: 60 }, text))].sort();
      const replica = new Replica();
      replica.write(
        'm',
        keys.map((key) => [key, 'v'.repeat(900)]),
      );
      for (let step = 0; step < 100; step++) {
        const [prefix, after, limit] = [text(), random.pick([null, text()]), random.integer(1, 6)];
        const matching = keys.filter((key) => key.startsWith(prefix) && (after === null || key > after));
        const { items, more } = replica.list('m', { prefix, after, limit });
        assert.deepEqual(
          [items.map(({ key }) => key), more],
          [matching.slice(0, limit), matching.length > limit],
        );
      }
    }),
  );

  it('ends at its size', () => {
    const replica = new Replica();
    replica.write('m', numbered(3, Buffer.alloc(PAGE_BYTES / 2)));
    assert.deepEqual([replica.keys('m').length, replica.list('m').more], [2, true]);
  });
});

describe('A bounded map', () => {
  it('evicts the least recently written, never what the command writes, and refuses what cannot fit', () => {
    const replica = new Replica();
    const write = (key, bytes = 1000) => replica.write('m', [[key, 'v'.repeat(bytes)]], { maxBytes: 4000 });
    for (const key of 'abcad') write(key);
    assert.deepEqual(replica.keys('m'), [...'acd']);
    write('c', 2000);
    assert.deepEqual(replica.keys('m'), [...'cd']);
    assert.throws(() => write('e', 4000), { code: 'TOO_LARGE' });
    assert.deepEqual(replica.keys('m'), [...'cd']);
    replica.operate('m', { type: 'clear', prefix: '', from: '', upTo: 0 });
    assert.equal(replica.machine.heldBytes, 0);
  });

  it('takes writes in a full state, by evicting', () => {
    const replica = new Replica();
    replica.write('m', numbered(5, 'v'.repeat(100)), { maxBytes: 1e6 });
    replica.context.limit = replica.machine.heldBytes;
    assert.throws(() => replica.write('m', [['new', 'v'.repeat(200)]]), { code: 'STATE_FULL' });
    replica.write('m', [['new', 'v'.repeat(200)]], { maxBytes: 1e6 });
    assert.deepEqual(replica.keys('m'), ['100002', '100003', '100004', 'new']);
    assert.throws(() => replica.write('m', [['huge', 'v'.repeat(9000)]], { maxBytes: 1e6 }), {
      code: 'STATE_FULL',
    });
    assert.equal(replica.keys('m').length, 4);
  });

  it('still spares its pinned entries after a snapshot', () => {
    const replica = new Replica();
    const write = (to, key, pinned) => to.write('m', [[key, 'v'.repeat(1000)]], { maxBytes: 4000, pinned });
    write(replica, 'a', true);
    write(replica, 'b', false);
    const copy = replica.copy();
    for (const to of [replica, copy]) for (const key of 'cde') write(to, key, false);
    assert.deepEqual([copy.keys('m'), copy.machine.heldBytes], [[...'ade'], replica.machine.heldBytes]);
  });

  it('shrinks in steps to a bound that it gets late, also across snapshots', () => {
    const replicas = [new Replica(), new Replica()];
    // The oldest entries have the highest keys.
    for (const replica of replicas) replica.write('m', numbered(2.5 * ENTRIES_PER_STEP).reverse());
    let size = 2.5 * ENTRIES_PER_STEP;
    for (let step = 0; step < 6; step++) {
      for (const replica of replicas) replica.write('m', [[`new ${step}`, 'v']], { maxBytes: 10_000 });
      replicas[1] = replicas[1].copy();
      const keys = replicas[0].keys('m');
      assert.deepEqual(
        [replicas[1].keys('m'), replicas[1].machine.heldBytes],
        [keys, replicas[0].machine.heldBytes],
      );
      assert.ok(keys.length <= size && keys.length >= size - ENTRIES_PER_STEP - 2);
      size = keys.length;
    }
    assert.ok(replicas[0].machine.heldBytes < 12_000);
    assert.equal(replicas[0].keys('m')[0], '100000');
  });
});

describe('An entry that is due but not yet swept', () => {
  it('counts as absent for increment and touch', () => {
    const replica = new Replica();
    replica.write('m', numbered(2, '7'), { ttlMs: 5 });
    replica.context.expiryTime += 5;
    assert.equal(replica.operate('m', { type: 'increment', key: '100000', delta: 1 }), 1);
    assert.equal(replica.operate('m', { type: 'touch', key: '100001', ttlMs: 5 }), false);
    assert.deepEqual([replica.keys('m'), replica.machine.dueAt()], [['100000'], Infinity]);
  });

  it('ends its window for incrementWindow', () => {
    const replica = new Replica();
    const add = (delta) =>
      replica.operate('m', { type: 'incrementWindow', key: 'k', delta, ttlMs: 5, limit: 0, penalty: 0 });
    add(7);
    replica.context.expiryTime += 5;
    assert.deepEqual([0, -1, 1].map(add), ['[0,0]', '[0,0]', '[1,5]']);
  });
});
