import assert from 'node:assert/strict';
import { Lock } from '../../../lib/index.js';

/** Holders never overlap, tokens only grow, and a lock whose holder is gone comes free. */
export function locks(run) {
  const { sim, fleet } = run;
  let holder;
  let lastToken = 0n;

  const work =
    (channel, holdMs) =>
    async ({ token, signal }) => {
      // A stalled holder cannot be told until it wakes. It is the token that fences it off.
      if (holder && !holder.signal.aborted && !sim.isStalled(holder.channel))
        run.fail(new Error(`${channel.name} got the lock while ${holder.channel.name} held it.`));
      if (token <= lastToken) run.fail(new Error(`Token ${token} came after ${lastToken}.`));
      const own = (holder = { channel, signal });
      lastToken = token;
      signal.addEventListener(
        'abort',
        () => signal.reason.code === 'LOCK_LOST' && run.paths.add('lock lost'),
      );
      await sim.sleep(holdMs);
      if (holder === own) holder = undefined;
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
    const before = lastToken;
    // The session of a crashed holder may last for 10 s more.
    await new Lock(channel, 'contested').run(work(channel, 0), { timeout: 20_000 });
    assert.ok(lastToken > before);
  };
}
