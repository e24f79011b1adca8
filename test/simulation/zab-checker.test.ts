import { expect } from 'chai';
import { ZabChecker } from '../../lib/simulation/index.js';

const zxid = ([epoch, counter]) => ({ epoch, counter });

/** Each message is: its sender, its epoch, the previous zxid, the epoch and size of one batch, and the commit. */
function verify(...messages) {
  let observe;
  const checker = new ZabChecker({ intercept: (interceptor) => (observe = interceptor) });
  for (const [sender, term, previous, [epoch, count], commit] of messages) {
    const header = {
      from: { term, lineage: { clusterId: 'c', established: true } },
      previous: zxid(previous),
      commit: zxid(commit),
      batches: [{ term: epoch, count, time: 0, bytes: 0 }],
    };
    observe({ from: sender, header: () => header });
  }
  return checker.verify();
}

describe('ZabChecker', () => {
  const first = ['A', 1, [1, 4], [1, 2], [1, 4]];

  it('accepts a new epoch that drops only what was not committed', () => {
    expect(verify(first, ['B', 2, [1, 4], [2, 1], [2, 0]])).to.equal(2);
  });

  it('finds each kind of fault', () => {
    expect(() => verify(first, ['B', 1, [1, 6], [1, 1], [1, 4]])).to.throw('two leaders');
    expect(() => verify(first, ['B', 2, [1, 4], [1, 3], [1, 4]])).to.throw('names two proposals');
    expect(() => verify(['B', 3, [2, 4], [1, 3], [1, 4]])).to.throw('sent epoch 1 after');
    expect(() => verify(first, ['B', 2, [1, 3], [2, 1], [1, 3]])).to.throw('without the committed (1, 4)');
  });
});
