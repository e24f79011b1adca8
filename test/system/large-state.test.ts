import { expect } from 'chai';
import { KEYS, largeState, VALUE_BYTES } from '../bench/large-state/scenario.js';
import { sandbox } from '../support/processes.js';

describe('a map of a million keys and 500 MB', function () {
  this.timeout(600_000);
  const { directory } = sandbox();

  it('is saved and installed with no election, on a bounded disk', async () => {
    const { steps, audits } = await largeState('raft', directory());
    expect(audits).to.eql(Array(3).fill({ size: KEYS, wrong: 0 }));
    const [, overwritten, ...snapshotSteps] = steps;
    expect(snapshotSteps.map(({ elections }) => elections)).to.eql([0, 0, 0]);
    // A snapshot, a log that has grown to 1.25 times its size, and perhaps the next snapshot.
    expect(overwritten.diskBytes).to.be.below(3.6 * KEYS * VALUE_BYTES);
  });
});
