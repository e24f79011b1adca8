import { expect } from 'chai';
import { KEPT_RUNS, RecentChecksums } from '../../../protocols/replica/recent-checksums.js';

describe('the checksums that a member keeps for audits', () => {
  it('are those of the latest runs, and none before the first or after a reset', () => {
    const recent = new RecentChecksums();
    expect(recent.at(recent.latestIndex)).to.equal(undefined);

    const runs = KEPT_RUNS + 10;
    for (let run = 1; run <= runs; run++) recent.record(2 ** 40 + 3 * run, -run);
    const after = (run) => recent.at(2 ** 40 + 3 * run);
    expect([10, 11, 11 + 1 / 3, runs].map(after)).to.eql([undefined, -11, undefined, -runs]);
    expect(recent.at(recent.latestIndex)).to.equal(-runs);

    recent.clear();
    expect([after(runs), recent.at(recent.latestIndex)]).to.eql([undefined, undefined]);
  });
});
