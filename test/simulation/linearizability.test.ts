import { expect } from 'chai';
import { findViolation } from '../../lib/simulation/index.js';
import { SeededRandom } from '../../lib/simulation/random.js';
import { counter, register } from '../support/models.js';

const set = (value, start, end) => ({ input: { op: 'set', value }, start, end });
const get = (output, start, end) => ({ input: { op: 'get' }, output, start, end });
const swap = (expected, value, output, start, end) => ({
  input: { op: 'swap', expected, value },
  output,
  start,
  end,
});
const add = (output, start, end) => ({ input: { op: 'add' }, output, start, end });

/** Tries every order, straight from the definition. */
function hasOrder(model, history, state = model.initial) {
  if (history.every(({ end }) => end === undefined)) return true;
  return history.some((first, place) => {
    const [next, output] = model.step(state, first.input);
    const fits = first.end === undefined || output === first.output;
    return (
      fits &&
      !history.some(({ end }) => end < first.start) &&
      hasOrder(model, history.toSpliced(place, 1), next)
    );
  });
}

describe('the linearizability checker', () => {
  for (const [name, model, history] of [
    [
      'a read on either side of an overlapping write',
      register,
      [set(1, 0, 9), get(null, 1, 2), get(1, 3, 4)],
    ],
    ['overlapping writes in either order', register, [set(1, 0, 5), set(2, 1, 6), get(1, 7, 8)]],
    [
      'an unknown write that lands much later',
      register,
      [set(1, 0), set(2, 1, 2), get(2, 3, 4), get(1, 8, 9)],
    ],
    ['an unknown write that never lands', register, [set(1, 0), get(null, 5, 6)]],
    ['some of several unknown increments', counter, [add(0, 0), add(0, 1), add(0, 2), add(3, 3, 4)]],
  ]) {
    it(`accepts ${name}`, () => expect(findViolation(model, history)).to.equal(undefined));
  }

  for (const [name, model, history] of [
    ['a stale read', register, [set(1, 0, 1), set(2, 2, 3), get(1, 4, 5)]],
    ['a read from the future', register, [set(1, 5), get(1, 0, 1)]],
    ['a value that comes and goes', register, [set(1, 0, 9), get(1, 1, 2), get(null, 3, 4)]],
    ['an unknown write that lands twice', register, [set(1, 0), get(1, 1, 2), set(2, 3, 4), get(1, 5, 6)]],
    ['two winners of one swap', register, [swap(null, 1, true, 0, 5), swap(null, 2, true, 1, 6)]],
    ['a lost increment', counter, [add(1, 0, 1), add(1, 2, 3)]],
    ['a repeated increment', counter, [add(0, 0), add(3, 1, 2)]],
  ]) {
    it(`finds ${name}`, () => expect(findViolation(model, history).operation).to.equal(history.at(-1)));
  }

  it('agrees with trying every order, on random histories', () => {
    const random = new SeededRandom(1);
    const value = () => random.pick([null, 1, 2]);
    const results = Array.from({ length: 4000 }, () => {
      const history = Array.from({ length: random.integer(2, 7) }, () => {
        const start = random.integer(0, 12);
        const times = [start, random.chance(0.25) ? undefined : start + random.integer(0, 6)];
        return random.pick([
          set(value(), ...times),
          get(value(), ...times),
          swap(value(), value(), random.chance(0.5), ...times),
        ]);
      });
      const isGood = hasOrder(register, history);
      expect(!findViolation(register, history), JSON.stringify(history)).to.equal(isGood);
      return isGood;
    });
    expect(results.filter(Boolean).length).to.be.within(1000, 3000);
  });

  it('gets through a long history with many unknown writes', () => {
    const history = Array.from({ length: 400 }, (_, at) => (at % 25 ? set(at, at, at + 3) : set(at, at)));
    expect(findViolation(register, [...history, get(50, 3000, 3001)])).to.equal(undefined);
    expect(findViolation(register, [...history, get(51, 3000, 3001)])).to.not.equal(undefined);
  });
});
