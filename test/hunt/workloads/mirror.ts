import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import { ReplicatedMap } from '../../../lib/index.js';

const KEYS = ['a', 'b', 'c', 'd', 'e', 'f'];

/** A map's events add up to its entries, also across snapshots. Entries end with their time or their session. */
export function mirror(run) {
  const { sim, fleet } = run;
  const { random } = sim;
  const mirrors = new Map();
  /** By value, how it was written. */
  const writes = [];

  fleet.observers.push((channel) => {
    const map = new ReplicatedMap(channel, 'mirrored');
    const entries = new Map();
    mirrors.set(channel, entries);
    map.on('change', ({ key, value, previous }) => {
      assert.equal(previous, entries.get(key), `${channel.name} missed a change of ${key}.`);
      assert.notEqual(value, previous, `${channel.name} heard of a change that is none.`);
      if (value === undefined) entries.delete(key);
      else entries.set(key, value);
    });
    run.keepCalling(channel, () => {
      const [key, timeout] = [random.pick(KEYS), random.pick([5, 3000])];
      const lifetime = random.pick([{}, { ttl: random.pick([20, 500]) }, { ephemeral: true }]);
      const value = writes.push({ channel, ...lifetime }) - 1;
      const writing = random.chance(0.15)
        ? map.delete(key, { timeout })
        : map.set(key, value, { ...lifetime, timeout });
      return writing.catch((error) => run.allow(error, ['TIMEOUT', 'CLOSED', 'OUTCOME_UNKNOWN']));
    });
  });

  const mayStay = ({ channel, ttl, ephemeral }) => !ttl && (!ephemeral || fleet.isLive(channel));

  return async () => {
    const { channels } = fleet;
    const maps = channels.map((channel) => new ReplicatedMap(channel, 'mirrored'));
    // Each channel's read waits for its writes.
    await Promise.all(maps.map((map) => map.size({ timeout: run.timeLeft })));
    const first = mirrors.get(channels[0]);
    await run.until(
      () =>
        [...first.values()].every((value) => mayStay(writes[value])) &&
        channels.every((channel) => isDeepStrictEqual(mirrors.get(channel), first)),
      () =>
        `an entry outlives its time or session, or the events differ: ${channels.map((channel) => JSON.stringify([...mirrors.get(channel)]))}`,
    );
    for (const [place, map] of maps.entries())
      for (const key of KEYS)
        assert.equal(map.peek(key), first.get(key), `The events at ${channels[place].name} do not add up.`);
  };
}
