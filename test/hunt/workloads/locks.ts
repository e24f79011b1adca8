import assert from 'node:assert/strict';
import { Lock } from '../../../lib/index.js';

/** Holders never overlap, and tokens only grow. */
export const exclusion = (run) => ({
  holder: undefined,
  lastToken: 0n,
  foundings: 0,

  /** Returns a function that leaves. */
  enter(channel, { token, signal }) {
    const { holder } = this;
    const lastToken = this.foundings === run.foundingsWithoutMemory ? this.lastToken : 0n;
    this.foundings = run.foundingsWithoutMemory;
    // A stalled holder cannot be told until it wakes. It is the token that fences it off.
    if (holder && !holder.signal.aborted && !run.sim.isStalled(holder.channel))
      run.fail(new Error(`${channel.name} got the lock while ${holder.channel.name} held it.`));
    if (token <= lastToken) run.fail(new Error(`Token ${token} came after ${lastToken}.`));
    const own = (this.holder = { channel, signal });
    this.lastToken = token;
    signal.addEventListener('abort', () => signal.reason.code === 'LOCK_LOST' && run.paths.add('lock lost'));
    return () => this.holder === own && (this.holder = undefined);
  },
});

/** A lock excludes, and comes free when its holder is gone. */
export function locks(run) {
  const { sim, fleet } = run;
  const guard = exclusion(run);

  const work = (channel, holdMs) => async (grant) => {
    const leave = guard.enter(channel, grant);
    await fleet.holding(channel, sim.sleep(holdMs));
    leave();
  };

  fleet.observers.push((channel) =>
    run.keepCalling(channel, async () => {
      const holdMs = sim.random.fraction() * sim.random.pick([30, 300, 4000]);
      await new Lock(channel, 'contested')
        .run(work(channel, holdMs), { timeout: sim.random.pick([50, 3000]) })
        .catch((error) => run.allow(error, ['TIMEOUT', 'LOCK_LOST', 'CLOSED']));
    }),
  );

  return async () => {
    const channel = sim.random.pick(fleet.channels);
    const before = guard.lastToken;
    await new Lock(channel, 'contested').run(work(channel, 0), { timeout: run.timeLeft });
    assert.notEqual(guard.lastToken, before);
  };
}
