import { expect } from 'chai';
import { bufferOf } from '../../../lib/core/services/replication.js';
import { limits } from '../../../lib/core/limits.js';
import { IdempotencyKeys, withKey } from '../../../protocols/replica/state/idempotency-keys.js';

describe('a full table of idempotency keys', () => {
  it('refuses a command from a log of format 1 only where that format did', () => {
    // Two bytes for each character in memory, where format 1 counted one.
    const outcome = '€'.repeat(limits.idempotencyBytes / 256);
    const admitted = (isFormat1) => {
      const table = new IdempotencyKeys();
      const add = (key) =>
        table.once('m', bufferOf(withKey(`${key}`, Buffer.of(0))), 1, isFormat1, () => outcome);
      let count = 0;
      while (add(count) === outcome) count++;
      expect(add(count).code).to.equal('OVERLOADED');
      table.expire(2);
      expect(add(count)).to.equal(outcome);
      return count;
    };
    expect([admitted(true), admitted(false)]).to.eql([256, 128]);
  });
});
