import { expect } from 'chai';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { SeededRandom } from '../../lib/simulation/random.js';
import { eventually, ROOT, sandbox } from '../support/processes.js';
import { seeds } from '../support/sim.js';

const [, example] = /```js\n(.*?)```/s.exec(readFileSync(join(ROOT, 'README.md'), 'utf8'));

describe("the README's example", () => {
  const { node } = sandbox();

  for (const seed of seeds(1)) {
    it(`survives Ctrl-C, kill -9 and restarts in one to five terminals, with seed ${seed}`, async () => {
      const random = new SeededRandom(seed);
      let terminals = [];
      let visitors = 0;
      for (let step = 0; step < 15; step++) {
        const ending = terminals.filter(() => random.chance(0.5));
        terminals = terminals.filter((terminal) => !ending.includes(terminal));
        for (const { child } of ending) child.kill(random.pick(['SIGINT', 'SIGKILL', 'SIGKILL']));
        // The state ends with the last member. Otherwise the newcomers need not wait for anybody to end.
        if (terminals.length === 0) {
          await Promise.all(ending.map(({ ended }) => ended));
          visitors = 0;
        }
        const starting = Array.from(
          { length: random.integer(terminals.length === 5 ? 0 : 1, 5 - terminals.length) },
          () => node(['--input-type=module', '--eval', example]),
        );
        const numbers = await Promise.all(starting.map(({ printed }) => printed(/visitor (\d+)/)));
        expect(numbers.map(([, number]) => Number(number))).to.have.members(starting.map(() => ++visitors));
        terminals.push(...starting);
        await Promise.all(ending.map(({ ended }) => ended));
        await eventually(
          () => expect(terminals.filter(({ output }) => /cron/.test(output.stdout))).to.have.length(1),
          5000,
        );
      }
    });
  }
});
