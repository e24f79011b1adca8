/** A call that `Clock.after` has scheduled. */
export interface Timer {
  /** Does nothing if it has already run. */
  cancel(): void;
}

/** Time and timers. In the simulator they are virtual. */
export interface Clock {
  /** Monotonic milliseconds from an arbitrary start. Every timeout uses this. */
  now(): number;
  /** Milliseconds since 1970. It can jump either way, so it serves for stamps only. */
  wallTime(): number;
  /** As `now`, but it also runs while the machine is suspended. It is coarse, and slow to read. */
  uptime(): number;
  /** Runs `action` once, after the delay. */
  after(delayMs: number, action: () => void): Timer;
  /** Runs once the inputs of this turn of the event loop have been handled. */
  atTurnEnd(action: () => void): void;
}
