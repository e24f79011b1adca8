import { expect } from 'chai';
import fc from 'fast-check';
import { Ring } from '../../lib/util/ring.js';

describe('Ring', () => {
  it('holds what an array would, as it grows, wraps around and empties', () =>
    fc.assert(
      fc.property(fc.array(fc.integer({ min: -300, max: 300 })), (steps) => {
        const [ring, array] = [new Ring(), []];
        let next = 0;
        for (const step of steps) {
          for (let left = step; left > 0; left--) ring.push(array[array.push(next++) - 1]);
          for (let left = -step; left > 0; left--) expect(ring.shift()).to.equal(array.shift());
          if (array.length > 1) ring.set(1, (array[1] = next++));
          const seen = Array.from({ length: ring.length + 2 }, (_, offset) => ring.at(offset - 1));
          expect(seen).to.eql([undefined, ...array, undefined]);
        }
      }),
      { seed: 1, numRuns: 50 },
    ));
});
