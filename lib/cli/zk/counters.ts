import { randomUUID } from 'node:crypto';
import type { Stat, WriteOperation, ZooKeeperClient } from '../../zookeeper/client/index.js';
import { childOf } from '../../zookeeper/protocol/paths.js';

/** Far below any `jute.maxbuffer`, and short enough not to hold up a server's other clients. */
const BATCH_BYTES = 64 * 1024;
/** A create and a delete, without their paths. */
const STEP_BYTES = 70;

/** The number that the next sequential child gets. `cversion` counts creates and deletes, and wraps. */
export const counterOf = ({ cversion, numChildren }: Stat): number => ((cversion + numChildren) >>> 0) >>> 1;

/** No call sets a counter. Each step creates a child and deletes it in one multi, so nobody can see it. */
export async function advanceCounter(
  client: ZooKeeperClient,
  parent: string,
  steps: number,
  signal: AbortSignal,
): Promise<void> {
  const path = childOf(parent, randomUUID());
  const step: WriteOperation[] = [
    { op: 'create', path },
    { op: 'delete', path },
  ];
  const batchSteps = Math.ceil(BATCH_BYTES / (STEP_BYTES + 2 * Buffer.byteLength(path)));
  for (let left = steps; left > 0; left -= batchSteps) {
    signal.throwIfAborted();
    await client.multi(Array.from({ length: Math.min(left, batchSteps) }, () => step).flat());
  }
}
