import { expect } from 'chai';
import { classify, onlyLast, OutcomeTable } from '../../lib/util/deduplication.js';

describe('deduplication', () => {
  it('classifies a request by its number, and by whether it is the one that had that number', () => {
    const table = new OutcomeTable(10);
    for (const outcome of ['a', null, 'c']) table.record(outcome);
    table.forgetUpTo(11);
    expect([11, 12, 13, 14, 15].map((seq) => classify(table, seq))).to.eql([
      'used',
      'duplicate',
      'duplicate',
      'next',
      'gap',
    ]);
    expect([12, 13].map((seq) => classify(table, seq, (stored) => stored === 'c'))).to.eql([
      'used',
      'duplicate',
    ]);
    expect([1, 2, 3].map((seq) => classify(onlyLast(2, 'b'), seq))).to.eql(['used', 'duplicate', 'next']);
  });

  it('captures the outcomes of one moment, whatever is forgotten or recorded while they are read', () => {
    for (let readFirst = 0; readFirst <= 3; readFirst++) {
      for (let forgotten = 0; forgotten <= 7; forgotten++) {
        const table = new OutcomeTable();
        for (const outcome of ['gone', 'a', null, 'c']) table.record(outcome);
        table.forgetUpTo(1);
        const { before, outcomes } = table.capture();
        const steps = outcomes[Symbol.iterator]();
        const first = Array.from({ length: readFirst }, () => steps.next().value);
        table.record('later');
        table.forgetUpTo(forgotten);
        expect([before, ...first, ...steps]).to.eql([1, 'a', null, 'c']);
      }
    }
  });
});
