import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { blocks } from './blocks.js';

const CHILDREN = 4;

function assertNoRepeats(ids, what) {
  const seen = new Set();
  for (const id of ids) assert(seen.size < seen.add(id).size, `Job ${id} has two ${what}.`);
}

/** The `raft` target with a BullMQ worker at every member. Its extra operation adds a parent job with its children. */
export function bullmq(parts) {
  const ledger = join(parts.cluster.directory, 'completions');
  const target = blocks('raft', { ledger })(parts);
  const flows = [];

  const recording = ({ name, call }) => ({
    name,
    async call(request) {
      if (request.op !== 'addFlow') return call(request);
      const flow = {
        ids: Array.from({ length: 1 + CHILDREN }, (_, place) => `job-${flows.length}-${place}`),
      };
      flows.push(flow);
      const result = await call({ kind: 'jobs', op: 'addFlow', ids: flow.ids });
      flow.outcome = result.outcome;
      return result;
    },
  });

  /** Resolves to a summary, once all jobs have completed and the checks have passed. */
  async function finish(scope) {
    async function ask(op, isFinal = () => true) {
      for (; ; await scope.sleep(100)) {
        const { outcome, output } = await target.endpoints[0].call({ kind: 'jobs', op });
        if (outcome === 'ok' && isFinal(output)) return output;
      }
    }
    await ask('unfinished', (count) => count === 0);
    const { results: entries, events } = await ask('audit');
    const results = new Map(entries);

    for (const { ids, outcome } of flows) {
      const found = ids.filter((id) => results.has(id)).length;
      const allowed = { ok: [ids.length], refused: [0], unknown: [0, ids.length] }[outcome];
      assert(
        allowed.includes(found),
        `The flow of ${ids[0]} was ${outcome}, and ${found} of its jobs completed.`,
      );
      if (found > 0)
        assert.equal(results.get(ids[0]).children, CHILDREN, `${ids[0]} ran before its children.`);
    }
    assertNoRepeats(events, "'completed' events");
    assert.equal(events.length, results.size, 'The events and the completed jobs differ in number.');
    const told = readFileSync(ledger, 'utf8')
      .trim()
      .split('\n')
      .map((line) => line.split(' '));
    assertNoRepeats(
      told.map(([id]) => id),
      'workers that were told of its completion',
    );
    for (const [id, attempt] of told)
      assert.equal(
        results.get(id)?.attempt,
        attempt,
        `Job ${id} lost the result that its worker had stored.`,
      );
    return `${results.size} jobs completed, each once`;
  }

  return { ...target, extraOp: 'addFlow', endpoints: target.endpoints.map(recording), finish };
}
