import { totalmem } from 'node:os';
import { getHeapStatistics } from 'node:v8';
import type { Memory } from '../core/env.js';

const MiB = 2 ** 20;
/** V8's limit includes its young generation, where nothing stays. This is its size in Node 20. Later ones may have more. */
const YOUNG_BYTES = 48 * MiB;

function oldSpaceFlagBytes(): number {
  const flags = `${process.env.NODE_OPTIONS ?? ''} ${process.execArgv.join(' ')}`;
  const megabytes = [...flags.matchAll(/--max[-_]old[-_]space[-_]size=(\d+)/g)].at(-1)?.[1];
  return Number(megabytes) * MiB || Infinity;
}

export const realMemory: Memory = {
  heapLimit: () => Math.min(getHeapStatistics().heap_size_limit - YOUNG_BYTES, oldSpaceFlagBytes()),
  // With no cgroup limit, this is undefined, 0 or huge, depending on the release.
  totalLimit: () => Math.min(totalmem(), process.constrainedMemory() || Infinity),
  heapUsed: () => getHeapStatistics().used_heap_size,
};
