import { availableParallelism } from 'node:os';
import { InvalidArgumentError, program } from 'commander';
import { PATHS } from './paths.js';
import { range, runSeeds } from './pool.js';
import { describeSeed, runSeed } from './run.js';

const atLeast = (least) => (text) => {
  if (/^\d+$/.test(text) && Number(text) >= least) return Number(text);
  throw new InvalidArgumentError(`Give a whole number from ${least} on.`);
};

const { from, count, jobs, trace, messages, bail, only, windows } = program
  .name('npm run simulate --')
  .description('Runs whole stacks under random faults in the simulator, and checks their guarantees.')
  .option('--from <seed>', 'the first seed', atLeast(0), 1)
  .option('--count <seeds>', 'how many to run', atLeast(1), 1000)
  .option('--jobs <processes>', 'how many to run at once', atLeast(1), availableParallelism())
  .option(
    '--only <pattern>',
    'skip seeds whose description does not match, such as "zab, 3 members.*locks"',
    '',
  )
  .option('--windows', 'give all disks the rules of Windows, and a virus scanner')
  .option('--bail', 'stop at the first failure')
  .option('--trace', 'print the faults, and what the members log')
  .option('--messages <layer>', "with --trace, also print that layer's messages")
  .parse()
  .opts();

const tally = { seeds: 0, failed: 0, worlds: new Map(), paths: new Map(PATHS.map((path) => [path, 0])) };
const raise = (counts, key) => counts.set(key, (counts.get(key) ?? 0) + 1);

function report({ seed, world = 'unknown', about, failure, paths }) {
  tally.seeds++;
  raise(tally.worlds, world);
  for (const path of paths) raise(tally.paths, path);
  if (!failure) return true;
  tally.failed++;
  console.log(`Seed ${seed} (${about}) failed: ${failure.slice(0, 2000)}`);
  console.log(
    `Replay it with: npm run simulate -- --from ${seed} --count 1 --trace${windows ? ' --windows' : ''}\n`,
  );
  return !bail;
}

async function replay(seed) {
  const { outcome, trace, plan } = await runSeed(seed, { tracedLayer: messages, isWindows: windows });
  const layers = JSON.stringify(plan.stack.protocols).replace(/,"\w+":"\$[^"]*"/g, '');
  console.log(`Seed ${seed}: ${outcome.about}${plan.isZooKeeper ? '' : `, with the stack ${layers}`}`);
  for (const { time, message, fields } of trace()) {
    const { member = '', layer = '', err, ...rest } = fields;
    const details = Object.keys(rest).length > 0 ? JSON.stringify(rest) : '';
    console.log(
      `${time.toFixed(1).padStart(9)} ms ${member.padEnd(2)} ${layer.padEnd(7)} ${message} ${details} ${err ?? ''}`.trimEnd(),
    );
  }
  report(outcome);
}

async function* chosenSeeds() {
  for (const seed of range(from, count))
    if (!only || new RegExp(only).test(await describeSeed(seed))) yield seed;
}

const startedAt = performance.now();
if (trace) for await (const seed of chosenSeeds()) await replay(seed);
else {
  await runSeeds(chosenSeeds(), Math.min(jobs, count), report, { isWindows: windows });
  const table = (counts) =>
    Array.from(counts, ([name, seeds]) => `${String(seeds).padStart(8)}  ${name}`).join('\n');
  console.log(
    `Seeds by stack:\n${table([...tally.worlds].sort())}\nSeeds that reached a rare path:\n${table(tally.paths)}`,
  );
  console.log(`${((tally.seeds * 1000) / (performance.now() - startedAt)).toFixed(1)} seeds a second`);
}
console.log(`${tally.seeds} seeds, ${tally.failed} failed`);
if (tally.seeds === 0) console.error('No seed matches --only. Widen it, or raise --count.');
process.exitCode = tally.failed > 0 || tally.seeds === 0 ? 1 : 0;
