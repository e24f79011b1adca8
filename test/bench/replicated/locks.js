import { Lock, Semaphore } from 'quorate';
import { callRate } from './calls.js';

/** The calls about locks and semaphores that a member answers. */
export const lockCalls = (channelOf) => ({
  /** Grants per second. The lanes are spread over `count` locks. */
  takeLocks(timing, { inFlight, count }) {
    const locks = Array.from({ length: count }, (_, number) => ({
      lock: new Lock(channelOf(), `job-${number}`),
      lastToken: 0n,
    }));
    return callRate(timing, inFlight, (lane) => {
      const held = locks[lane % count];
      return held.lock.run(({ token, signal }) => {
        signal.throwIfAborted();
        if (token <= held.lastToken) throw new Error(`Token ${token} came after ${held.lastToken}.`);
        held.lastToken = token;
      });
    });
  },

  /** Grants per second. The lanes share one semaphore. */
  takePermits(timing, { inFlight, permits }) {
    const semaphore = new Semaphore(channelOf(), 'jobs', { permits });
    return callRate(timing, inFlight, () => semaphore.run(({ signal }) => signal.throwIfAborted()));
  },
});
