import { totalmem } from 'node:os';
import { constants, PerformanceObserver, type PerformanceEntry } from 'node:perf_hooks';
import { getHeapSpaceStatistics, getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import type { Memory } from '../core/env.js';
import { bunMemory, IS_BUN } from './bun.js';

const MiB = 2 ** 20;
/**
 * V8's heap limit includes the young generation, which holds no lasting data. This is its size in Node 20. Later
 * releases may have more.
 */
const YOUNG_BYTES = 48 * MiB;

function oldSpaceFlagBytes(): number {
  const flags = `${process.env.NODE_OPTIONS ?? ''} ${process.execArgv.join(' ')}`;
  const megabytes = [...flags.matchAll(/--max[-_]old[-_]space[-_]size=(\d+)/g)].at(-1)?.[1];
  return Number(megabytes) * MiB || Infinity;
}

/*
 * There are two ways to get a full collection, and neither can do the other's job. `collectGarbage` pauses the process,
 * for a caller that must decide now whether something fits. `collectSoon` lets V8 collect incrementally, for the
 * monitor that runs in the background and must not stall the member.
 */

let collector: (() => void) | undefined;

/**
 * V8 gives `gc` to contexts that are created while its flag is set. The flag is cleared at once, so the application's
 * contexts get no `gc`.
 */
function newCollector(): () => void {
  if (globalThis.gc) return () => globalThis.gc?.();
  setFlagsFromString('--expose-gc');
  const gc = runInNewContext('globalThis.gc') as (() => void) | undefined;
  setFlagsFromString('--no-expose-gc');
  return gc ?? (() => undefined);
}

/** V8 begins a full collection once the memory of buffers has grown by 64 MiB. */
const PRESSURE_BYTES = 65 * MiB;

const isFullCollection = (entry: PerformanceEntry): boolean =>
  (Reflect.get(entry, 'detail') as { kind: number }).kind === constants.NODE_PERFORMANCE_GC_MAJOR;

/** Leaves out the young generation, which has new garbage by the time an observer hears of a collection. */
const oldBytes = (): number =>
  getHeapSpaceStatistics()
    .filter((space) => !space.space_name.startsWith('new_'))
    .reduce((bytes, space) => bytes + space.space_used_size, 0);

/** An idle process may never collect by itself, so this allocates enough to make V8 begin. */
function collectSoon(done: (bytes: number) => void): void {
  const observer = new PerformanceObserver((list) => {
    if (!list.getEntries().some(isFullCollection)) return;
    observer.disconnect();
    done(oldBytes());
  });
  observer.observe({ entryTypes: ['gc'] });
  try {
    // The buffer's pages are never touched, so it takes address space and no memory.
    Buffer.allocUnsafeSlow(PRESSURE_BYTES);
  } catch {
    // V8 collects before it gives up on an allocation.
  }
}

// With no cgroup limit, the second is undefined, 0 or huge, depending on the release.
const totalLimit = (): number => Math.min(totalmem(), process.constrainedMemory() || Infinity);

const v8Memory: Memory = {
  heapLimit: () => Math.min(getHeapStatistics().heap_size_limit - YOUNG_BYTES, oldSpaceFlagBytes()),
  totalLimit,
  heapUsed: () => getHeapStatistics().used_heap_size,
  collectGarbage: () => (collector ??= newCollector())(),
  collectSoon,
};

export const realMemory = IS_BUN ? bunMemory(totalLimit) : v8Memory;
