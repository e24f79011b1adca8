import { expect } from 'chai';
import { Lock } from '../../lib/index.js';

/** Has channels compete for one lock, and checks that holders never overlap and that tokens only grow. */
export function lockWatch(sim) {
  const violations = [];
  let holder;
  let lastToken = 0n;
  let grants = 0;

  function work(channel) {
    return async ({ token, signal }) => {
      // A stalled holder cannot be told until it wakes. It is the token that fences it off.
      if (holder && !holder.signal.aborted && !sim.isStalled(holder.channel))
        violations.push(`${channel.name} overlaps ${holder.channel.name}`);
      if (token <= lastToken) violations.push(`token ${token} came after ${lastToken}`);
      const own = (holder = { channel, signal });
      lastToken = token;
      grants++;
      await sim.sleep(sim.random.fraction() * sim.random.pick([300, 300, 4000]));
      if (holder === own) holder = undefined;
    };
  }

  return {
    async contend(channel, goOn) {
      while (goOn() && sim.channel(channel) === channel) {
        const timeout = sim.random.pick([50, 5000]);
        await new Lock(channel, 'contested').run(work(channel), { timeout }).catch(({ code, stack }) => {
          if (!['TIMEOUT', 'LOCK_LOST', 'CLOSED'].includes(code)) violations.push(stack);
        });
        await sim.sleep(sim.random.fraction() * 500);
      }
    },
    verify() {
      expect(violations.join('\n')).to.equal('');
      return grants;
    },
  };
}
