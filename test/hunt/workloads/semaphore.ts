import assert from 'node:assert/strict';
import { Semaphore } from '../../../lib/index.js';

/** No more hold a semaphore than it has permits, no two get one token, and in the end every permit is to be had. */
export function semaphore(run) {
  const { sim, fleet } = run;
  const permits = sim.random.integer(2, 3);
  const at = (channel) => new Semaphore(channel, 'contested', { permits });
  const holders = new Set();
  const tokens = new Set();

  const work =
    (channel, wait) =>
    async ({ token, signal }) => {
      // A stalled holder cannot be told until it wakes.
      const others = [...holders].filter((one) => !one.signal.aborted && !sim.isStalled(one.channel));
      if (others.length >= permits)
        run.fail(new Error(`${channel.name} got a permit while ${others.length} held one.`));
      if (tokens.has(token)) run.fail(new Error(`Token ${token} was given twice.`));
      const own = { channel, signal };
      tokens.add(token);
      holders.add(own);
      await fleet.holding(channel, wait());
      holders.delete(own);
    };

  fleet.observers.push((channel) => {
    for (let caller = 0; caller < 2; caller++)
      run.keepCalling(channel, () => {
        const holdMs = sim.random.fraction() * sim.random.pick([30, 300, 2000]);
        return at(channel)
          .run(
            work(channel, () => sim.sleep(holdMs)),
            { timeout: sim.random.pick([50, 3000]) },
          )
          .catch((error) => run.allow(error, ['TIMEOUT', 'LOCK_LOST', 'CLOSED']));
      });
  });

  return async () => {
    let inside = 0;
    const meet = () => {
      inside++;
      return run.until(
        () => inside === permits,
        () => `${inside} of ${permits} permits are to be had.`,
      );
    };
    const take = (channel) => at(channel).run(work(channel, meet), { timeout: run.timeLeft });
    await Promise.all(Array.from({ length: permits }, () => take(sim.random.pick(fleet.channels))));
    assert.equal(inside, permits);
  };
}
