import { join } from 'node:path';
import { expect } from 'chai';
import { sandbox } from '../support/processes.js';
import { SCENARIOS } from './memory/limits.js';

describe('the memory at a limit', function () {
  this.timeout(300_000);
  const { directory, node } = sandbox();

  // Each in a process of its own, in which nothing is left of the one before.
  for (const title of Object.keys(SCENARIOS)) {
    it(`is within it for ${title}`, async () => {
      const program = join(import.meta.dirname, 'memory', 'limits.js');
      const { code, stdout, stderr } = await node([program, title, directory()]).ended;
      expect(code, stderr).to.equal(0);
      const { limit, bytes, count } = JSON.parse(stdout);
      const figures = `${count} hold ${Math.round(bytes / 2 ** 20)} MiB, or ${Math.round(bytes / count)} bytes each`;
      if (process.env.VERBOSE) console.log(figures);
      expect(bytes, figures).to.be.within(limit / 4, limit);
    });
  }
});
