import { join } from 'node:path';
import { expect } from 'chai';
import { freePortRange, sandbox } from '../support/processes.js';

/** In each of two rounds. It is more than the longest list of addresses that a member remembers. */
const VISITORS = 300;

describe('a member that has departed', function () {
  this.timeout(600_000);
  const { directory, node } = sandbox();

  for (const [stack, ending] of [
    ['tcp', 'crash'],
    ['udp', 'close'],
    ['raft', 'crash'],
    ['elastic', 'close'],
    ['elastic', 'crash'],
  ]) {
    it(`leaves nothing behind after a ${ending} on ${stack}`, async () => {
      const program = join(import.meta.dirname, 'memory', 'departures.js');
      const [firstPort] = await freePortRange(3);
      const { code, stdout, stderr } = await node([program, stack, ending, VISITORS, directory(), firstPort])
        .ended;
      expect(code, stderr).to.equal(0);
      // The log, and the lists of addresses that were lately tried, are at different points of their cycles.
      if (process.env.VERBOSE) console.log(stdout);
      expect(JSON.parse(stdout).bytesEach).to.be.below(400);
    });
  }
});
