import { expect } from 'chai';
import { KEPT_BATCHES, RecentChecksums } from '../../../protocols/replica/divergence-detector.js';

describe('the checksums that a member keeps for comparisons', () => {
  it('are those of the latest batches, and none before the first or after a reset', () => {
    const recent = new RecentChecksums();
    expect(recent.at(recent.latestIndex)).to.equal(undefined);

    const batches = KEPT_BATCHES + 10;
    for (let batch = 1; batch <= batches; batch++) recent.record(2 ** 40 + 3 * batch, -batch);
    const after = (batch) => recent.at(2 ** 40 + 3 * batch);
    expect([10, 11, 11 + 1 / 3, batches].map(after)).to.eql([undefined, -11, undefined, -batches]);
    expect(recent.at(recent.latestIndex)).to.equal(-batches);

    recent.clear();
    expect([after(batches), recent.at(recent.latestIndex)]).to.eql([undefined, undefined]);
  });
});
