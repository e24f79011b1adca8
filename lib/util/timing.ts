import type { Clock, Timer } from './clock.js';

/** Returns a function that schedules `action` for the end of this turn of the event loop, once however often it is called. */
export function oncePerTurn(clock: Clock, action: () => void): () => void {
  let due = false;
  const run = (): void => {
    due = false;
    action();
  };
  return () => {
    if (due) return;
    due = true;
    clock.atTurnEnd(run);
  };
}

/** Calls `tick` at every interval, until the timer is cancelled. */
export function every(clock: Clock, intervalMs: number, tick: () => void): Timer {
  const run = (): void => {
    timer = clock.after(intervalMs, run);
    tick();
  };
  let timer = clock.after(intervalMs, run);
  return { cancel: () => timer.cancel() };
}

/** Returns a function that starts calling `tick` at every interval. The calls stop when `tick` returns false. */
export function whileBusy(clock: Clock, intervalMs: number, tick: () => boolean): () => void {
  let armed = false;
  const wake = (): void => {
    if (armed) return;
    armed = true;
    clock.after(intervalMs, () => {
      armed = false;
      if (tick()) wake();
    });
  };
  return wake;
}
