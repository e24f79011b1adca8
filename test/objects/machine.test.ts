import assert from 'node:assert/strict';
import { ObjectMachine, objectCommand } from '../../lib/objects/machine.js';
import { captureOf, contextFor, OverlappingReads, seeded } from '../support/machines.js';

const capacity = { maxClients: 1000, maxTableBytes: 1e9 };

function opened() {
  const machine = new ObjectMachine();
  const context = contextFor(machine);
  const apply = (command) =>
    machine.apply(objectCommand.encode({ service: 's', capacity, ...command }), context);
  function settle(clientId, objId, outcome) {
    const state = machine.state('s');
    const handle = state.entryOf(clientId, objId)?.handle ?? 0;
    const update = { clientId, objId, handle, attempt: 0, fingerprint: `${context.expiryTime++}` };
    return apply({ update, baseVersion: state.versionOf(objId), ...outcome });
  }
  return { machine, context, apply, settle };
}

const succeeded = (json, result = null) => ({ type: 'succeeded', json, result });
const FAILED = { type: 'failed', code: 'NO', message: 'No.' };

function contentsOf(machine) {
  const { objects, clients, urls, tableBytes, retired } = machine.state('s');
  const table = Array.from(clients, ([id, { activeAt, entries }]) => [
    id,
    entries && [
      activeAt,
      Array.from(entries, ([objId, entry]) => JSON.stringify([objId, { ...entry, sequence: 0 }])),
    ],
  ]);
  const stored = Array.from(objects, ([id, { version, json }]) => [id, version, json]);
  return [stored, new Map(table), [...urls], tableBytes, retired];
}

describe('The machine of the object services', () => {
  it(
    'captures one moment while commands go on, and counts the same memory after a restore',
    seeded(3, (random) => {
      const { machine, apply, settle } = opened();
      const text = () => random.pick(['a', '€']).repeat(random.pick([1, 1, 15_000]));
      const reads = new OverlappingReads(random, () => captureOf(machine, contentsOf));
      for (let step = 0; step < 600; step++) {
        const clientId = `client ${Math.floor(step / 100) + random.integer(0, 4)}`;
        if (random.chance(0.01)) apply({ type: 'retire', clientId });
        else if (random.chance(0.05)) apply({ type: 'announce', url: random.pick(['', `http://${step}`]) });
        else
          settle(
            clientId,
            `${random.integer(0, 12)}`,
            random.chance(0.2) ? FAILED : succeeded(text(), text()),
          );
        reads.step({ opening: 0.02, reading: 0.2, most: 1 });
      }
      assert.ok(reads.completed > 3);
    }),
  );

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
