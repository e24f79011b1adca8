import assert from 'node:assert/strict';

/** Every command ever applied, in order. Each call's answer is a place in that order. */
class Journal {
  ids = [];
  latestTime = 0;

  constructor(readonly witness) {}

  apply({ id }, { time, position }) {
    this.witness(
      position.index,
      `command ${id} in place ${this.ids.length + 1}`,
      time >= this.latestTime,
      id,
    );
    this.latestTime = time;
    return this.ids.push(id);
  }

  query(what) {
    return what === 'all' ? this.ids : this.ids.length;
  }

  *snapshot() {
    for (let at = 0; at < this.ids.length; at += 100) yield [this.latestTime, this.ids.slice(at, at + 100)];
  }

  restore([latestTime, ids]) {
    this.latestTime = latestTime;
    this.ids.push(...ids);
  }
}

/** Adds a journal of this name to the members. `keepCalling` takes a channel or a client, and `check` those that live. */
export function journalNamed(run, name) {
  const { random } = run.sim;
  const { backlog } = run.lasting;
  const calls = [];
  const applied = new Map();
  /** The greatest place that any finished call has seen. */
  let seen = 0;

  function witness(index, what, isInTime, id) {
    backlog.delete(`${name} ${id}`);
    const first = applied.get(index) ?? what;
    applied.set(index, first);
    if (first !== what) run.fail(new Error(`Index ${index} was applied as ${first}, and as ${what}.`));
    if (!isInTime) run.fail(new Error(`Time went back at index ${index}.`));
  }

  async function call(channel, timeout, writeShare) {
    const machine = channel.machine(name);
    const id = random.chance(writeShare) ? calls.length : undefined;
    const entry = { id, channel, floor: seen };
    const padding = 'x'.repeat(random.pick([0, 0, 0, 1500]));
    calls.push(entry);
    if (id !== undefined) backlog.set(`${name} ${id}`, padding.length);
    try {
      entry.place = await (id === undefined
        ? machine.query('length', { timeout })
        : machine.submit({ id, padding }, { timeout }));
      seen = Math.max(seen, entry.place);
    } catch (error) {
      run.allow(error, ['TIMEOUT', 'CLOSED', id === undefined ? 'READ_OVERTAKEN' : 'OUTCOME_UNKNOWN']);
      entry.code = error.code;
      if (error.code !== 'OUTCOME_UNKNOWN') backlog.delete(`${name} ${id}`);
    }
  }

  run.machines[name] = () => new Journal(witness);
  function keepCalling(channel, repeat = (step) => run.keepCalling(channel, step)) {
    // A read waits for its channel's writes, so only one that has none can be answered by a stranded leader.
    const writeShare = random.pick([0, 0.6, 0.6, 0.9]);
    repeat(() => {
      for (let burst = random.pick([1, 1, 4]); burst > 0; burst--)
        run.track(call(channel, random.pick([5, 500, 60_000, 60_000]), writeShare));
    });
  }

  async function check(channels) {
    await Promise.all(channels.map((channel) => call(channel, run.timeLeft, 1)));
    assert.deepEqual(
      calls.slice(-channels.length).flatMap(({ code }) => code ?? []),
      [],
      'A write failed after the faults.',
    );
    // A command whose caller gave up may still be on its way, and each channel's read waits for its own.
    await Promise.all(channels.map((channel) => channel.machine(name).query('length')));
    const [ids, ...others] = await Promise.all(channels.map((channel) => channel.machine(name).query('all')));
    for (const other of others) assert.deepEqual(other, ids, 'Two replicas differ.');
    checkCalls(calls, ids);
  }

  return { keepCalling, check };
}

/** A user's machine: replicas agree at each index, each command applies once, and a channel's calls keep their order. */
export function journal(run) {
  const { keepCalling, check } = journalNamed(run, 'journal');
  run.fleet.observers.push((channel) => keepCalling(channel));
  return () => check(run.fleet.channels);
}

function checkCalls(calls, ids) {
  const places = new Map(ids.map((id, index) => [id, index + 1]));
  assert.equal(places.size, ids.length, 'A command was applied twice.');
  const lastPlaces = new Map();
  for (const { id, channel, floor, place, code } of calls) {
    const isRead = id === undefined;
    const actual = isRead ? place : places.get(id);
    const call = `${isRead ? 'A read' : `Command ${id}`} at ${channel.name}, in place ${actual},`;
    if (code !== 'OUTCOME_UNKNOWN')
      assert.equal(actual, place, `${call} was answered with ${code ?? place}.`);
    if (actual === undefined) continue;
    // A command comes after all that it must follow. A read may come at the same place.
    const before = isRead ? actual : actual - 1;
    assert.ok(before >= floor, `${call} began after place ${floor} was seen.`);
    assert.ok(before >= (lastPlaces.get(channel) ?? 0), `${call} overtook an earlier call of its channel.`);
    lastPlaces.set(channel, actual);
  }
}
