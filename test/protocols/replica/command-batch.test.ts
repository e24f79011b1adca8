import assert from 'node:assert/strict';
import fc from 'fast-check';
import { bufferOf } from '../../../lib/core/services/replication.js';
import { Commands } from '../../../protocols/replica/client/commands.js';
import { BatchReader, isBatchOf } from '../../../lib/wire/batch.js';
import { CommandBatch } from '../../../protocols/replica/state/command-batch.js';
import { parseProposal } from '../../../protocols/replica/state/entries.js';

function read(body, count) {
  const cursor = new BatchReader(body);
  return Array.from({ length: count }, () => {
    cursor.advance();
    return [cursor.tag, cursor.view()];
  });
}

describe('A batch of commands', () => {
  it('gives back its commands, and is refused when cut short or miscounted', () => {
    const sized = fc.constantFrom(0, 1, 255, 256, 70_000).map((length) => Buffer.alloc(length, length));
    fc.assert(
      fc.property(fc.array(fc.tuple(fc.nat(3), sized), { minLength: 1 }), (commands) => {
        const batch = new CommandBatch();
        for (const [tag, bytes] of commands) batch.add(tag, bytes);
        const body = bufferOf(batch);
        assert.ok(isBatchOf(body, commands.length, 4));
        assert.deepEqual(read(body, commands.length), [...commands]);
        assert.ok(!isBatchOf(body.subarray(0, -1), commands.length, 4));
        assert.ok(!isBatchOf(body, commands.length + 1, 4));
        assert.ok(!isBatchOf(body, commands.length, Math.max(...commands.map(([tag]) => tag))));
      }),
      { seed: 1, numRuns: 50 },
    );
  });

  it('takes each command to its own machine, when there are more machines than tags', () => {
    const commands = new Commands(1, 60_000);
    const machines = Array.from({ length: 600 }, (_, number) => `m${number}`);
    for (const machine of machines) commands.add({ machine, kind: 'command', bytes: Buffer.from(machine) });
    commands.seal();
    const arrived = [];
    commands.offer((proposal) => {
      const { header, body } = parseProposal(proposal);
      return arrived.push(
        ...read(body, proposal.count).map(([tag, bytes]) => [header.targets[tag].machine, `${bytes}`]),
      );
    });
    assert.deepEqual(
      arrived,
      machines.map((machine) => [machine, machine]),
    );
  });
});
