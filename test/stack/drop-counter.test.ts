import { expect } from 'chai';
import { DropCounter } from '../../lib/stack/drop-counter.js';

describe('dropped input', () => {
  it('is logged at a bounded rate, and junk silences other reasons for 10 minutes at most', () => {
    let now = 0;
    const lines = [];
    const log = { warn: (_fields, line) => lines.push(line) };
    const drops = new DropCounter({ now: () => now });
    for (let count = 0; count < 5000; count++) drops.count(log, `junk ${count}`);
    expect(lines).to.have.length(104);
    now = 599_999;
    drops.count(log, 'a stranger');
    now++;
    drops.count(log, 'a stranger');
    expect(lines.slice(104)).to.eql(['Dropped a stranger']);
  });
});
