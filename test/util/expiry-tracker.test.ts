import { expect } from 'chai';
import { ExpiryTracker } from '../../lib/util/expiry-tracker.js';
import { seeded } from '../support/machines.js';

function stepsUntilExpiry(tracker, timeoutMs, stepMs) {
  tracker.touch('session', timeoutMs);
  let steps = 0;
  for (; tracker.expired().length === 0; steps++) tracker.advance(stepMs);
  return steps;
}

describe('ExpiryTracker', () => {
  it('does not count the step of the touch', () => {
    expect([1000, 1001].map((timeoutMs) => stepsUntilExpiry(new ExpiryTracker(), timeoutMs, 100))).to.eql([
      11, 12,
    ]);
  });

  it('counts a stall as a quarter of the timeout, and a usual step in full', () => {
    expect(stepsUntilExpiry(new ExpiryTracker(), 1000, 60_000)).to.equal(5);
    expect(stepsUntilExpiry(new ExpiryTracker(500), 1000, 500)).to.equal(3);
  });

  it(
    'agrees with a count for each session',
    seeded(5, (random) => {
      const tracker = new ExpiryTracker(100);
      const dueAt = new Map();
      for (let step = 0; step < 300; step++) {
        for (let left = random.integer(0, 8); left > 0; left--) {
          const [id, timeoutMs] = [random.integer(0, 30), random.pick([100, 450, 1000])];
          if (random.chance(0.2)) {
            tracker.delete(id);
            dueAt.delete(id);
          } else {
            tracker.touch(id, timeoutMs);
            dueAt.set(id, step + Math.ceil(timeoutMs / 100));
          }
        }
        tracker.advance(100);
        expect(tracker.expired()).to.have.members([...dueAt.keys()].filter((id) => dueAt.get(id) <= step));
      }
    }),
  );
});
