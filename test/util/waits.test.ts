import { expect } from 'chai';
import fc from 'fast-check';
import { Waits } from '../../lib/util/waits.js';

/** Time moves a millisecond at a time, and only when told to. */
function steppedClock() {
  const timers = new Set();
  const atTurnEnd = [];
  let now = 0;
  return {
    timers,
    now: () => now,
    after(delayMs, action) {
      const timer = { dueAt: now + delayMs, action, cancel: () => timers.delete(timer) };
      timers.add(timer);
      return timer;
    },
    atTurnEnd: (action) => atTurnEnd.push(action),
    block: (ms) => (now += ms),
    step() {
      for (const action of atTurnEnd.splice(0)) action();
      now++;
      for (const timer of timers) if (timer.dueAt <= now && timers.delete(timer)) timer.action();
    },
  };
}

describe('timeouts that share a timer', () => {
  const plan = fc.record({ at: fc.nat(10), timeout: fc.constantFrom(3, 8), lasts: fc.nat(12) });

  it('end each wait on time unless it was released, in whatever order, and leave no timer', () =>
    fc.assert(
      fc.property(fc.array(plan, { maxLength: 30 }), (plans) => {
        const clock = steppedClock();
        const waits = new Waits(clock);
        const interruptedAt = plans.map(() => []);
        const waiters = interruptedAt.map((times) => ({ interrupt: () => times.push(clock.now()) }));
        for (; clock.now() < 25; clock.step()) {
          for (const [place, { at, timeout, lasts }] of plans.entries()) {
            if (at === clock.now()) waits.watch(waiters[place], timeout, undefined);
            if (at + lasts === clock.now()) waits.release(waiters[place]);
          }
        }
        expect(interruptedAt).to.eql(
          plans.map(({ at, timeout, lasts }) => (lasts < timeout ? [] : [at + timeout])),
        );
        expect(clock.timers.size).to.equal(0);
      }),
      { seed: 1 },
    ));

  it('never end a wait early that began late in a long turn', () => {
    const clock = steppedClock();
    const waits = new Waits(clock);
    const ended = [];
    const watch = (name) => waits.watch({ interrupt: () => ended.push([name, clock.now()]) }, 5, undefined);
    watch('earlier turn');
    clock.step();
    watch('first');
    clock.block(100);
    watch('late');
    while (clock.now() < 200) clock.step();
    expect(ended).to.eql([
      ['earlier turn', 102],
      ['first', 106],
      ['late', 106],
    ]);
  });

  it('end a wait that is begun by the end of another', () => {
    const clock = steppedClock();
    const waits = new Waits(clock);
    const ended = [];
    const watch = (next) =>
      waits.watch({ interrupt: () => ended.push(clock.now()) && next?.() }, 5, undefined);
    watch(watch);
    clock.step();
    watch();
    while (clock.now() < 20) clock.step();
    expect(ended).to.eql([5, 6, 10]);
  });
});
