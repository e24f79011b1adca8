import assert from 'node:assert/strict';
import fc from 'fast-check';
import { CounterCommand, Operation } from '../../lib/blocks/counter/command.js';
import { CounterMachine } from '../../lib/blocks/counter/counter-machine.js';
import { bufferOf } from '../../lib/core/services/replication.js';
import { variantCodec } from '../../lib/wire/codec.js';
import { captureOf, contextFor, OverlappingReads, restored, seeded } from '../support/machines.js';

// Long, so that a few fill a chunk.
const NAMES = Array.from({ length: 40 }, (_, number) => `${number}`.padEnd(8000));

// The stored format, as Avro.
const counterCommand = variantCodec({
  add: { name: 'string', delta: 'double' },
  set: { name: 'string', value: 'double' },
  compareAndSet: { name: 'string', expected: 'double', value: 'double' },
});

const add = (machine, context, name, delta) =>
  machine.apply(counterCommand.encode({ type: 'add', name, delta }), context);
const valuesOf = (machine) => NAMES.map((name) => machine.query(Buffer.from(name)));

function machineWith(values) {
  const machine = new CounterMachine();
  values.forEach((value, place) => add(machine, contextFor(machine), NAMES[place], value));
  return machine;
}

describe('A command to a counter', () => {
  const commands = fc.record({
    type: fc.constantFrom('add', 'set', 'compareAndSet'),
    name: fc.oneof(
      fc.string({ maxLength: 255, size: 'max' }),
      fc.string({ unit: 'binary', maxLength: 63, size: 'max' }),
    ),
    value: fc.maxSafeInteger(),
    expected: fc.maxSafeInteger(),
  });

  it('has the bytes of its Avro record, and is read back from the middle of a batch', () =>
    fc.assert(
      fc.property(commands, ({ type, name, value, expected }) => {
        const stored = counterCommand.encode({ type, name, delta: value, value, expected });
        const command = new CounterCommand(
          Operation[type],
          name,
          Buffer.byteLength(name),
          value,
          type === 'compareAndSet' ? expected : 0,
        );
        assert.deepEqual(bufferOf(command), stored);
        const batch = Buffer.concat([Buffer.alloc(3, 1), stored, Buffer.alloc(20, 1)]);
        assert.deepEqual(CounterCommand.read(batch, 3, 3 + stored.length), command);
        for (const length of [0, 2, stored.length - 1, stored.length + 1])
          assert.equal(CounterCommand.read(batch, 3, 3 + length), undefined);
      }),
      { seed: 1, numRuns: 500 },
    ));
});

describe('The machine of the counters', () => {
  it(
    'captures one moment while commands go on',
    seeded(2, (random) => {
      const machine = new CounterMachine();
      const reads = new OverlappingReads(random, () => captureOf(machine, valuesOf));
      for (let step = 0; step < 1000; step++) {
        add(machine, contextFor(machine), random.pick(NAMES), random.pick([1, -1]));
        reads.step({ reading: 0.05, most: 1 });
      }
      assert.ok(reads.completed > 3);
    }),
  );

  it('refuses only a new counter when there is no room', () => {
    const machine = machineWith([1]);
    const context = Object.assign(contextFor(machine), { limit: machine.heldBytes });
    assert.throws(() => add(machine, context, NAMES[1], 1), { code: 'STATE_FULL' });
    assert.deepEqual([add(machine, context, NAMES[1], 0), add(machine, context, NAMES[0], 1)], [0, 2]);
    assert.deepEqual([add(machine, context, NAMES[0], -2), machine.heldBytes], [0, 0]);
    assert.equal(add(machine, context, NAMES[1], 1), 1);
  });

  it('gives the old or the new value while another takes over', () => {
    const [old, next] = [machineWith(Array(40).fill(1)), new CounterMachine()];
    next.takeOver(old);
    restored(next, [...machineWith(Array(40).fill(2)).snapshot()].slice(0, 2));
    assert.match(valuesOf(old).join(''), /^2+1+$/);
  });
});
