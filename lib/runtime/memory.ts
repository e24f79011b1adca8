import { totalmem } from 'node:os';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import type { Memory } from '../core/env.js';

const MiB = 2 ** 20;
/** V8's limit includes its young generation, where nothing stays. This is its size in Node 20. Later ones may have more. */
const YOUNG_BYTES = 48 * MiB;

function oldSpaceFlagBytes(): number {
  const flags = `${process.env.NODE_OPTIONS ?? ''} ${process.execArgv.join(' ')}`;
  const megabytes = [...flags.matchAll(/--max[-_]old[-_]space[-_]size=(\d+)/g)].at(-1)?.[1];
  return Number(megabytes) * MiB || Infinity;
}

let collector: (() => void) | undefined;

/** V8 gives `gc` to the contexts that are made while its flag is set, so the application's get none. */
function newCollector(): () => void {
  if (globalThis.gc) return () => globalThis.gc?.();
  setFlagsFromString('--expose-gc');
  const gc = runInNewContext('globalThis.gc') as (() => void) | undefined;
  setFlagsFromString('--no-expose-gc');
  return gc ?? (() => undefined);
}

export const realMemory: Memory = {
  heapLimit: () => Math.min(getHeapStatistics().heap_size_limit - YOUNG_BYTES, oldSpaceFlagBytes()),
  // With no cgroup limit, this is undefined, 0 or huge, depending on the release.
  totalLimit: () => Math.min(totalmem(), process.constrainedMemory() || Infinity),
  heapUsed: () => getHeapStatistics().used_heap_size,
  collectGarbage: () => (collector ??= newCollector())(),
};
