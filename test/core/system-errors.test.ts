import { expect } from 'chai';
import { defineLayer } from '../../lib/index.js';
import { diskFailure } from '../../lib/storage/errors.js';
import { join, rejection, simulated } from '../support/sim.js';

const systemError = (code) => Object.assign(new Error(`${code}: refused`), { code });

function thrownBy(action) {
  try {
    action();
  } catch (error) {
    return error;
  }
}

describe('A failure in the data directory', () => {
  for (const [cause, code, words] of [
    [systemError('ENOSPC'), 'DISK_FAILED', 'disk is full'],
    [systemError('EDQUOT'), 'DISK_FAILED', 'quota'],
    [systemError('EROFS'), 'DISK_FAILED', 'read-only'],
    [systemError('EACCES'), 'DISK_FAILED', 'lacks permission'],
    [systemError('EIO'), 'DISK_FAILED', 'I/O error'],
    [systemError('EMFILE'), 'HOST_LIMIT', 'ulimit -n'],
    [systemError('ENOMEM'), 'HOST_LIMIT', 'out of memory'],
    [thrownBy(() => new ArrayBuffer(2 ** 50)), 'HOST_LIMIT', 'out of memory'],
    [new EvalError('Code generation from strings disallowed'), 'HOST_LIMIT', '--disallow-code-generation'],
    [new TypeError('x is not a function'), 'INVARIANT_BROKEN', 'bug in Quorate'],
  ]) {
    it(`is ${code} with "${words}" for ${cause.message}`, () => {
      const error = diskFailure('data', cause);
      expect([error.code, error.cause]).to.eql([code, cause]);
      expect(error.message)
        .to.include(cause.message)
        .and.include(words)
        .and.not.match(/disk failed/i);
    });
  }
});

describe('A limit of the host', () => {
  for (const hook of ['open', 'start']) {
    it(
      `is not taken for a bug when a layer meets it in ${hook}`,
      simulated(
        async (sim) => {
          const fail = () => {
            throw systemError('EMFILE');
          };
          const layers = [defineLayer({ name: 'NEEDY' }, () => ({ [hook]: fail }))];
          const stack = { extends: 'tcp', protocols: [{ protocol: 'NEEDY' }] };
          const { code, message } = await rejection(join(sim, stack, 'A', { layers }));
          expect(`${code} ${message}`).to.match(/^HOST_LIMIT .*no file descriptor left/);
        },
        { runs: 1, errors: /descriptor/ },
      ),
    );
  }
});
