import assert from 'node:assert/strict';
import { objectCommand } from '../../lib/objects/commands.js';
import { ObjectMachine } from '../../lib/objects/machine.js';
import { captureOf, contextFor, OverlappingReads, restored, seeded } from '../support/machines.js';

function opened(capacity = { maxClients: 1000, maxTableBytes: 1e9 }, machine = new ObjectMachine()) {
  const context = contextFor(machine);
  const apply = (command) =>
    machine.apply(objectCommand.encode({ service: 's', capacity, ...command }), context);
  function settle(clientId, objId, outcome) {
    const { table, objects } = machine.state('s');
    const { handle } = table.repliesOf(clientId, objId);
    const fingerprint = `${context.expiryTime++}`;
    const update = { clientId, objId, handle, attempt: 0, fingerprint, since: table.revision };
    return apply({ update, baseVersion: objects.get(objId)?.version ?? 0, ...outcome });
  }
  return { machine, context, apply, settle };
}

const succeeded = (json, result = null) => ({ type: 'succeeded', json, result });
const FAILED = { type: 'failed', code: 'NO', message: 'No.' };

function contentsOf(machine) {
  const { objects, table, urls, absentVersion } = machine.state('s');
  const listed = (map) => Array.from(map, ([id, value]) => JSON.stringify([id, { ...value, sequence: 0 }]));
  const clients = Array.from(table.clients, ([id, { activeAt, horizon, entries }]) => [
    id,
    activeAt,
    horizon,
    listed(entries),
  ]);
  const counters = [absentVersion, table.revision, table.horizon, table.tableBytes];
  return [listed(objects), clients, listed(table.retired), [...urls], counters];
}

describe('The machine of the object services', () => {
  it(
    'captures one moment while commands go on, and counts the same memory after a restore',
    seeded(3, (random) => {
      const { machine, context, apply, settle } = opened({ maxClients: 4, maxTableBytes: 200_000 });
      const text = () => random.pick(['a', '€']).repeat(random.pick([1, 1, 15_000]));
      const reads = new OverlappingReads(random, () => captureOf(machine, contentsOf));
      for (let step = 0; step < 600; step++) {
        const clientId = `client ${Math.floor(step / 100) + random.integer(0, 4)}`;
        context.expiryTime += random.pick([0, 0, 2000, 20_000]);
        if (random.chance(0.01)) apply({ type: 'retire', clientId });
        else if (random.chance(0.1)) apply({ type: 'makeRoom' });
        else if (random.chance(0.05)) apply({ type: 'delete', objId: `${random.integer(0, 12)}` });
        else if (random.chance(0.06)) apply({ type: 'announce', url: random.pick(['', `http://${step}`]) });
        else
          settle(
            clientId,
            `${random.integer(0, 12)}`,
            random.chance(0.2) ? FAILED : succeeded(text(), text()),
          );
        reads.step({ opening: 0.02, reading: 0.2, most: 1 });
      }
      assert.ok(reads.completed > 3);
      assert.ok(machine.state('s').table.horizon > 0);
    }),
  );

  it(
    'runs no update twice, whatever it forgets or deletes and however late a copy comes',
    seeded(30, (random) => {
      const { machine, context, apply } = opened({ maxClients: 3, maxTableBytes: random.pick([700, 1e9]) });
      const [requests, ran] = [[], new Set()];
      for (let step = 0; step < 500; step++) {
        const { table, objects } = machine.state('s');
        const [clientId, objId] = [`client ${random.integer(0, 20)}`, random.pick(['x', 'y', 'z'])];
        const { handle, attempt } = table.repliesOf(clientId, objId);
        // Every request has the same fingerprint, so only its numbers can tell it apart.
        const since = random.chance(0.2) ? 0 : table.revision;
        requests.push({ clientId, objId, handle, attempt, fingerprint: '', since });
        context.expiryTime += random.pick([0, 1000, 70_000]);
        if (random.chance(0.1)) apply({ type: 'retire', clientId });
        if (random.chance(0.7)) apply({ type: 'makeRoom' });
        for (const update of [requests.at(-1), random.pick(requests), random.pick(requests)]) {
          const baseVersion = objects.get(update.objId)?.version ?? 0;
          const before = machine.state('s').versionOf(update.objId);
          const version = apply({ update, baseVersion, ...succeeded(random.pick(['{}', null])) });
          if (typeof version !== 'number') continue;
          assert.ok(!ran.has(update) && version > before);
          ran.add(update);
        }
        assert.ok(table.clients.size <= 3);
      }
      assert.ok(ran.size > 100 && machine.state('s').table.horizon > 100);
    }),
  );

  it('replays a log of format 1 by its rules, and then forgets alike from that log and from a snapshot', () => {
    const capacity = { maxClients: 4, maxTableBytes: 1e9 };
    const replayed = opened(capacity);
    const old = { ...succeeded('{}'), type: 'format1Succeeded' };
    for (const clientId of ['a', 'b', 'c', 'd']) assert.ok(replayed.settle(clientId, 'x', old));
    for (const clientId of ['c', 'a', 'b']) replayed.apply({ type: 'format1Retire', clientId });
    replayed.context.expiryTime += 1e6;
    assert.equal(replayed.settle('e', 'x', old), false);

    const loaded = opened(capacity, restored(new ObjectMachine(), replayed.machine.snapshot()));
    // A snapshot of format 1 has retired ids in the order of their first updates.
    const { retired } = loaded.machine.state('s').table;
    const tombstone = retired.get('c');
    retired.delete('c');
    retired.set('c', tombstone);
    loaded.context.expiryTime = replayed.context.expiryTime;
    for (const { apply } of [replayed, loaded])
      for (const clientId of ['f', 'g']) apply({ type: 'retire', clientId });
    assert.deepEqual([...retired.keys()], ['f', 'g']);
    assert.deepEqual(contentsOf(loaded.machine), contentsOf(replayed.machine));
  });

  it('refuses growth that has no room, and nothing else', () => {
    const { machine, context, apply, settle } = opened();
    settle('ada', 'x', succeeded('four'));
    context.limit = machine.heldBytes;
    const before = contentsOf(machine);
    for (const grow of [
      () => settle('ada', 'x', succeeded('five.')),
      () => settle('ada', 'x', succeeded('four', 'result')),
      () => settle('ada', 'x', FAILED),
      () => settle('ada', 'y', succeeded('')),
      () => settle('bob', 'x', succeeded('')),
      () => apply({ type: 'retire', clientId: 'bob' }),
    ])
      assert.throws(grow, { code: 'STATE_FULL' });
    assert.deepEqual(contentsOf(machine), before);
    assert.ok(settle('ada', 'x', succeeded('same')));
    assert.ok(apply({ type: 'retire', clientId: 'ada' }));
    assert.ok(machine.heldBytes < context.limit);
  });
});
