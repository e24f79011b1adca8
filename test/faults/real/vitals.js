import { readdirSync } from 'node:fs';

/** It needs --expose-gc. */
export function vitals() {
  globalThis.gc();
  const { heapUsed, rss } = process.memoryUsage();
  return { heap: heapUsed, rss, descriptors: readdirSync('/proc/self/fd').length };
}
