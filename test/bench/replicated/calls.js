import { rate } from '../rate.js';

/**
 * Calls per second, with `inFlight` awaited at once. `call` gets the lane that makes it. If there is a `check`, it gets
 * each result, and that lane.
 */
export function callRate(timing, inFlight, call, check) {
  let calls = 0;
  async function keepCalling(state, lane) {
    for (; state.running; calls++) {
      const result = await call(lane);
      check?.(result, lane);
    }
  }
  return rate(timing, inFlight, keepCalling, () => calls);
}
