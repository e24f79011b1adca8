import type { Clock, Timer } from './clock.js';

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

export function every(clock: Clock, intervalMs: number, tick: () => void): Timer {
  const run = (): void => {
    timer = clock.after(intervalMs, run);
    tick();
  };
  let timer = clock.after(intervalMs, run);
  return { cancel: () => timer.cancel() };
}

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
