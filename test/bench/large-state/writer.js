import { setTimeout as sleep } from 'node:timers/promises';

const GAP_MS = 2;

/**
 * Writes to one random entry after another. The function that it returns stops that, and resolves to how many there
 * were and the longest wait. A wait counts from when the write was due, so a blocked event loop is part of it.
 */
export function timeWrites(entries, write) {
  const state = { isRunning: true, writes: 0, longestMs: 0 };
  const running = (async () => {
    for (let dueAt = performance.now(); state.isRunning; await sleep(GAP_MS)) {
      await write(Math.floor(Math.random() * entries));
      state.longestMs = Math.max(state.longestMs, performance.now() - dueAt);
      state.writes++;
      dueAt = performance.now() + GAP_MS;
    }
  })();
  // A failure is reported by the stop.
  running.catch(() => undefined);
  return async () => {
    state.isRunning = false;
    await running;
    return { writes: state.writes, longestMs: state.longestMs };
  };
}
