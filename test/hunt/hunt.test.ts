import { expect } from 'chai';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../support/processes.js';
import { BUGS } from './bugs.js';
import { PATHS } from './paths.js';
import { range } from './pool.js';
import { runSeed } from './run.js';

/** Each has shown a fault, in the product or in the hunt. A change to the hunt changes what they do, so a product's fault has a test of its own too. */
const ONCE_FAILED = [
  107, 224, 4638, 4782, 9769, 9984, 11442, 13750, 17486, 17846, 18062, 19046, 23155, 33005, 46545,
];
/** These reach the paths that the first seeds do not. */
const RARE = [161, 195, 213];

describe('the seed hunt', () => {
  const seeds = [...new Set([...range(1, 160), ...RARE, ...ONCE_FAILED])];
  const outcomes = new Map();
  const outcomeOf = async (seed) =>
    outcomes.get(seed) ?? outcomes.set(seed, (await runSeed(seed)).outcome).get(seed);

  for (const seed of seeds) {
    it(`finds nothing in seed ${seed}`, async () => {
      const { failure } = await outcomeOf(seed);
      if (failure)
        expect.fail(`${failure}\nReplay it with: npm run simulate -- --from ${seed} --count 1 --trace`);
    });
  }

  it('finds no vote that leaves before its new name is durable, under the rules of Windows', async () => {
    const { about, failure } = (await runSeed(13, { isWindows: true })).outcome;
    expect(about).to.match(/^raft, 2 members/);
    expect(failure, 'npm run simulate -- --from 13 --count 1 --trace --windows').to.equal(undefined);
  });

  it('reaches every rare path in those seeds', async () => {
    const reached = new Set();
    for (const seed of seeds) for (const path of (await outcomeOf(seed)).paths) reached.add(path);
    expect([...reached]).to.have.members(PATHS);
  });

  it('gives the same run for the same seed', async () => {
    for (const seed of range(1, 8))
      expect((await runSeed(seed)).fingerprint).to.equal((await runSeed(seed)).fingerprint);
  });

  it('has one place in the source for each edit that plants a bug', () => {
    for (const [file, text] of Object.values(BUGS).flatMap(({ edits }) => edits))
      expect(readFileSync(join(ROOT, file), 'utf8').split(text), `${text} in ${file}`).to.have.length(2);
  });
});
