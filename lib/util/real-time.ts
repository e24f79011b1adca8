import * as hooks from 'node:perf_hooks';
import * as timers from 'node:timers';
import { runInThisContext } from 'node:vm';

/*
 * Time that the fake timers of Jest and Vitest do not reach, whether they were installed before this module was loaded
 * or after. A member needs its timers to answer any call, and a jump of its clock would cost it its leases.
 */

// Fakes may replace the properties of these modules too, but not their named exports.
export const { performance } = hooks;
export const { clearInterval, clearTimeout, setImmediate, setInterval, setTimeout } = timers;

/** Jest runs each test file in a context of its own, and fakes only that context's copies of these globals. */
const mainContext = runInThisContext('globalThis') as typeof globalThis;
export const nextTick = mainContext.process.nextTick.bind(mainContext.process);
export const { queueMicrotask } = mainContext;

/** No module exports `Date`. But a clone is always made by the built-in class. */
export const RealDate = mainContext.structuredClone(new Date(0)).constructor as DateConstructor;
