import { ReplicatedMap } from 'quorate';
import { callRate } from './calls.js';
import { checkEqual, KEYS, randomBelow, VALUES } from './data.js';

const BYTES_PER_UPDATE = 20_000;
const SAMPLED_KEYS = 200;

/** A map with `keys` entries, and the stamp that this member has last written to each. */
class Table {
  lastStamp = 0;

  constructor(channel, { keys, pattern = 'short', kind = 'text', bytes = 100 }) {
    this.map = new ReplicatedMap(channel, 'bench');
    this.counts = new ReplicatedMap(channel, 'counts');
    this.cache = new ReplicatedMap(channel, 'cache', { maxBytes: keys * bytes });
    this.keys = Array.from({ length: keys }, (_, number) => KEYS[pattern](number));
    this.stamps = new Int32Array(keys);
    this.values = VALUES[kind](bytes);
    this.keysPerUpdate = Math.ceil(BYTES_PER_UPDATE / bytes);
  }

  nextValue(number) {
    return this.values.make((this.stamps[number] = ++this.lastStamp));
  }

  checkValue(value, stamp) {
    checkEqual('The stamp of a value', this.values.stampOf(value), stamp);
  }

  /** `updateOf` gets the numbers of some keys at a time. */
  async updateAll(updateOf) {
    const numbers = [...this.keys.keys()];
    const updates = [];
    for (let from = 0; from < numbers.length; from += this.keysPerUpdate)
      updates.push(this.map.update(updateOf(numbers.slice(from, from + this.keysPerUpdate))));
    await Promise.all(updates);
  }
}

/** Each gives calls per second. */
const OPERATIONS = {
  set(table, timing, { inFlight, ttl, isIdempotent }) {
    const { map, keys } = table;
    const prefix = crypto.randomUUID().slice(0, 28);
    return callRate(timing, inFlight, () => {
      const number = randomBelow(keys.length);
      const value = table.nextValue(number);
      const options = isIdempotent ? { idempotencyKey: prefix + table.stamps[number] } : ttl && { ttl };
      return map.set(keys[number], value, options);
    });
  },

  /** Each lane has two keys of its own, and sets both if both are as it left them. */
  update(table, timing, { inFlight }) {
    const { map, keys, stamps, values } = table;
    function update(lane) {
      const numbers = [2 * lane, 2 * lane + 1];
      const expect = numbers.map((number) => [keys[number], values.make(stamps[number])]);
      return map.update({ expect, set: numbers.map((number) => [keys[number], table.nextValue(number)]) });
    }
    return callRate(timing, inFlight, update, (result) => checkEqual('The result of update', result, true));
  },

  /** As a rate limiter does. The entries are its own, and end within the load. */
  async increment(table, timing, { inFlight }) {
    const { counts, keys } = table;
    const increment = () => counts.increment(keys[randomBelow(keys.length)], 1, { ttl: 1000 });
    const perSecond = await callRate(timing, inFlight, increment);
    await counts.clear();
    return perSecond;
  },

  touch({ map, keys }, timing, { inFlight }) {
    const touch = () => map.touch(keys[randomBelow(keys.length)], { ttl: 600_000 });
    return callRate(timing, inFlight, touch, (result) => checkEqual('The result of touch', result, true));
  },

  /** The map has room for about half of the keys. */
  async evict({ cache, keys, values }, timing, { inFlight }) {
    let stamp = 0;
    const set = () => cache.set(keys[randomBelow(keys.length)], values.make(stamp++));
    const perSecond = await callRate(timing, inFlight, set);
    checkEqual('That the map has evicted', (await cache.clear()) < keys.length, true);
    return perSecond;
  },

  /** Sets, and waits until a watch has given them all. */
  async watch(table, timing, load) {
    const events = table.map.watch();
    const first = table.lastStamp + 1;
    const following = (async () => {
      let stamp = first;
      for await (const { key, value } of events) {
        if (key === 'end') return;
        table.checkValue(value, stamp++);
      }
    })();
    const setting = OPERATIONS.set(table, timing, load).finally(async () => {
      await table.map.set('end', 0);
      await table.map.delete('end');
    });
    return (await Promise.all([setting, following]))[0];
  },

  /** Sets, beside watches that no key matches. */
  async idleWatches(table, timing, load) {
    const watches = Array.from({ length: load.watches }, (_, id) =>
      table.map.watch({ prefix: `job/${id}/` }),
    );
    const firsts = watches.map((watch) => watch.next());
    const perSecond = await OPERATIONS.set(table, timing, load);
    await Promise.all(watches.map((watch) => watch.return()));
    for (const { done } of await Promise.all(firsts)) checkEqual('That a watch saw nothing', done, true);
    return perSecond;
  },

  /** Each page starts at a random key. */
  list({ map, keys }, timing, { inFlight, limit }) {
    const list = () => map.list({ after: keys[randomBelow(keys.length)], limit });
    return callRate(timing, inFlight, list, ({ entries, more }) => {
      if (more) checkEqual('The length of a page', entries.length, limit);
    });
  },

  get(table, timing, { inFlight, local }) {
    const { map, keys, stamps } = table;
    const asked = new Int32Array(inFlight);
    const options = local && { local };
    let reads = 0;
    function get(lane) {
      const value = map.get(keys[(asked[lane] = randomBelow(keys.length))], options);
      // A local read never waits, so the timers would not run.
      return local && ++reads % 1000 === 0 ? new Promise((resolve) => setImmediate(resolve, value)) : value;
    }
    return callRate(timing, inFlight, get, (value, lane) => table.checkValue(value, stamps[asked[lane]]));
  },
};

/** The calls about a map that a member answers. */
export function mapCalls(channelOf) {
  let table;
  let changes;

  return {
    /** Every member calls this first, with the same `load`. */
    openMap(load) {
      table = new Table(channelOf(), load);
      changes = 0;
      if (!load.listens) return;
      table.map.on('change', ({ value }) => {
        if (table.values.stampOf(value) > 0) changes++;
      });
    },

    fillMap: () =>
      table.updateAll((numbers) => ({
        set: numbers.map((number) => [table.keys[number], table.nextValue(number)]),
      })),

    loadMap: (timing, load) => OPERATIONS[load.operation](table, timing, load),

    /** What `checkMap` should find at every member. */
    expectedOfMap: () => ({
      stamps: Array.from({ length: Math.min(SAMPLED_KEYS, table.keys.length) }, () => {
        const number = randomBelow(table.keys.length);
        return [number, table.stamps[number]];
      }),
      writes: table.stamps.reduce((last, stamp) => Math.max(last, stamp)),
    }),

    async checkMap({ stamps, writes }) {
      const { map, keys } = table;
      checkEqual('The size of the map', await map.size(), keys.length);
      for (const [number, stamp] of stamps) table.checkValue(map.peek(keys[number]), stamp);
      if (map.listenerCount('change') > 0) checkEqual('The number of changes heard', changes, writes);
      map.removeAllListeners();
    },

    /** So that the next load does not pay for snapshots of this one's entries. */
    emptyMap: () => table.updateAll((numbers) => ({ delete: numbers.map((number) => table.keys[number]) })),
  };
}
