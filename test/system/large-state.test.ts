import { expect } from 'chai';
import { KEYS, largeState } from '../bench/large-state/scenario.js';
import { sandbox } from '../support/processes.js';

/** The log's lead over a save and its unapplied entries, of 64 MiB each, and the segments at its two ends. */
const SLACK_BYTES = 160e6;

describe('a map of a million keys and 500 MB', function () {
  this.timeout(600_000);
  const { directory } = sandbox();

  it('is saved and installed with no election, on a bounded disk', async () => {
    const { steps, snapshotBytes, audits } = await largeState('raft', directory());
    expect(audits).to.eql(Array(3).fill({ size: KEYS, wrong: 0 }));
    const snapshotSteps = steps.slice(2);
    expect(snapshotSteps.map(({ elections }) => elections)).to.eql([0, 0, 0]);
    // At rest: a snapshot, and a log of up to 1.25 times its size.
    const atRest = 2.25 * snapshotBytes + SLACK_BYTES;
    expect(Math.min(...snapshotSteps.map(({ diskBytes }) => diskBytes))).to.be.below(atRest);
    // During a save: also the next snapshot, and a log that may grow as fast as that is written.
    const peak = Math.max(...steps.map(({ peakDiskBytes }) => peakDiskBytes));
    expect(peak).to.be.within(snapshotBytes, atRest + 2 * snapshotBytes);
  });
});
