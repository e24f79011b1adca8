import { expect } from 'chai';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { SeededRandom } from '../../lib/simulation/random.js';
import { eventually, ROOT, sandbox } from '../support/processes.js';
import { installQuorate } from '../support/project.js';
import { seeds } from '../support/sim.js';

const readme = readFileSync(join(ROOT, 'README.md'), 'utf8');
const [, stack] = /```xml\n(.*?)```/s.exec(readme);
const [, example] = /```js\n(.*?)```/s.exec(readme);
const programs = { 'its stack file': example, 'the default stack': example.replace("'stack.xml'", '') };

describe("the README's example", () => {
  const { node, directory } = sandbox();

  for (const [title, program] of Object.entries(programs))
    for (const seed of seeds(1)) {
      it(`survives Ctrl-C, kill -9 and restarts in one to five terminals, on ${title}, with seed ${seed}`, async () => {
        const cwd = installQuorate(directory());
        writeFileSync(join(cwd, 'stack.xml'), stack);
        writeFileSync(join(cwd, 'member.mjs'), program);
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
            () => node(['member.mjs'], { cwd }),
          );
          const numbers = await Promise.all(starting.map(({ printed }) => printed(/visitor (\d+)/)));
          expect(numbers.map(([, number]) => Number(number))).to.have.members(starting.map(() => ++visitors));
          // A newcomer's map has its own entry, and those of all who ran before this step.
          for (const [place, { child, printed }] of starting.entries()) {
            const [entries] = await printed(/visitor \d+ \[.*\]\n/s);
            expect(entries).to.include(`'#${numbers[place][1]}', ${child.pid} `);
            for (let earlier = 1; earlier <= visitors - starting.length; earlier++)
              expect(entries).to.include(`'#${earlier}'`);
          }
          terminals.push(...starting);
          await Promise.all(ending.map(({ ended }) => ended));
          await eventually(
            () => expect(terminals.filter(({ output }) => /cron/.test(output.stdout))).to.have.length(1),
            5000,
          );
          await eventually(() => {
            for (const { output } of terminals)
              expect(output.stdout.match(/Members: \d+/g).at(-1)).to.equal(`Members: ${terminals.length}`);
          });
        }
      });
    }
});
