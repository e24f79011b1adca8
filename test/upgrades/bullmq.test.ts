import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { JobsMachine } from '../../lib/adapters/bullmq/machine/jobs-machine.js';
import { contextFor, outcomeOf, restored } from '../support/machines.js';

describe("BullMQ's block, in format 2", () => {
  it('restores a stored snapshot, and replays the commands after it with the same outcomes and sizes', () => {
    const text = readFileSync(new URL('format-2/bullmq.jsonl', import.meta.url), 'utf8');
    const [{ chunks }, ...log] = text
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    const machine = restored(
      new JobsMachine(),
      chunks.map((chunk) => Buffer.from(chunk)),
    );
    const context = contextFor(machine);
    for (const { time, limit, command, outcome, heldBytes } of log) {
      Object.assign(context, { time, expiryTime: time, limit, stateLimit: limit });
      if (machine.dueAt() <= time) machine.advance(context);
      assert.deepEqual(
        [outcomeOf(machine, context, Buffer.from(command)), machine.heldBytes],
        [outcome, heldBytes],
        command,
      );
    }
  });
});
