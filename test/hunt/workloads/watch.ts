import assert from 'node:assert/strict';
import { ReplicatedMap } from '../../../lib/index.js';

const KEYS = ['a', 'b', 'c', 'd', 'e', 'f'];
/** Room for five entries, of 51 bytes each, or for fewer with a ttl. */
const MAX_BYTES = 280;

/**
 * Each member's watcher resumes from its last revision, through crashes and snapshots. All see one sequence with no gap
 * or repeat, which adds up to `list`, and has every increment that was acknowledged.
 */
export function watch(run) {
  const { sim, fleet } = run;
  const { random } = sim;
  const mapAt = (channel) => new ReplicatedMap(channel, 'watched', { maxBytes: MAX_BYTES });
  /** The longest sequence that a watcher has seen, and the entries that it adds up to. */
  const [events, entries] = [[], new Map()];
  /** By member, how much of it its watchers have seen. */
  const seen = new Map();
  const sums = [];

  function hear(name, event) {
    const place = seen.get(name) ?? 0;
    seen.set(name, place + 1);
    if (place < events.length) return assert.deepEqual(event, events[place], `${name} saw another change.`);
    const { key, value, previous, revision } = event;
    assert.ok(revision > (events.at(-1)?.revision ?? 0), `${name} saw revision ${revision} out of order.`);
    assert.equal(previous, entries.get(key)?.value, `${name} missed a change of ${key}.`);
    events.push(event);
    if (value === undefined) entries.delete(key);
    else entries.set(key, { key, value, revision });
  }

  /** It often breaks off, to resume at once. */
  async function follow(channel) {
    const { name } = channel;
    for (let hasBroken = true; hasBroken && fleet.isLive(channel);) {
      hasBroken = false;
      for await (const event of mapAt(channel).watch({ from: events[seen.get(name) - 1]?.revision ?? 0 })) {
        if (!fleet.isLive(channel)) return;
        hear(name, event);
        if ((hasBroken = run.hasFaults && random.chance(0.05))) break;
      }
    }
  }

  fleet.observers.push((channel) => {
    const map = mapAt(channel);
    follow(channel)
      .catch((error) => run.allow(error, ['CLOSED']))
      .catch(run.fail);
    run.keepCalling(channel, () => {
      const [key, other, timeout] = [random.pick(KEYS), random.pick(KEYS), random.pick([5, 3000])];
      const ttl = random.pick([undefined, 20, 500]);
      const count = async () => void sums.push([key, await map.increment(key, 1, { ttl, timeout })]);
      const call = random.pick([
        count,
        count,
        () => map.set(key, 0, { ttl, timeout, ephemeral: random.chance(0.3) }),
        () => map.update({ delete: [other], set: [[key, 0]] }, { timeout }),
        () => map.touch(key, { ttl: 300, timeout }),
        () => map.clear({ prefix: random.pick(['', key, key]), timeout }),
      ]);
      return call().catch((error) => run.allow(error, ['TIMEOUT', 'CLOSED', 'OUTCOME_UNKNOWN']));
    });
  });

  return async () => {
    const { channels } = fleet;
    const options = () => ({ timeout: run.timeLeft });
    // Each channel's read waits for its writes.
    await Promise.all(channels.map((channel) => mapAt(channel).size(options())));
    const map = mapAt(random.pick(channels));
    await map.set('last', 0, options());
    const page = await map.list(options());
    await run.until(
      () => entries.has('last') && channels.every(({ name }) => seen.get(name) === events.length),
      () => `the watchers have seen ${JSON.stringify([...seen])} of ${events.length} changes.`,
    );
    const listed = new Map();
    for (const { key, value, revision } of events)
      if (revision <= page.revision) listed.set(key, { key, value, revision });
    assert.deepEqual(
      page.entries,
      [...listed.keys()]
        .sort()
        .flatMap((key) => (listed.get(key).value === undefined ? [] : listed.get(key))),
    );
    assert.ok(page.entries.length < KEYS.length, 'The map is over its bound.');
    const unclaimed = events.filter(({ value, previous = 0 }) => value === previous + 1);
    for (const [key, sum] of sums) {
      const found = unclaimed.findIndex((event) => event.key === key && event.value === sum);
      assert.ok(found >= 0, `The increment of ${key} to ${sum} has no change of its own.`);
      unclaimed.splice(found, 1);
    }
  };
}
