import { InvalidArgumentError, Option, program } from 'commander';
import { randomInt } from 'node:crypto';
import { constants } from 'node:os';
import { run, TARGETS } from './run.js';

const number = (isValid, rule) => (text) => {
  if (!isValid(Number(text))) throw new InvalidArgumentError(`Give ${rule}.`);
  return Number(text);
};
const upTo = (max) => number((value) => value > 0 && value <= max, `a number above 0, and at most ${max}`);
const names = Object.keys(TARGETS);

const { target: targets, ...options } = program
  .name('npm run faults --')
  .description('Runs real members under load and faults, in network namespaces. It needs root.')
  .addOption(new Option('--target <names...>', 'run one after another').choices(names).default(names))
  .option('--minutes <number>', 'of faults, for each target (default: 2, or 30 for a soak)', upTo(1440))
  .option('--seed <number>', 'picks the faults (default: random)', number(Number.isInteger, 'a whole number'))
  .option(
    '--members <number>',
    '3 or 5 (default: by the seed)',
    number((value) => value === 3 || value === 5, '3 or 5'),
  )
  .option('--rate <number>', 'calls a second, at most', upTo(1000), 10)
  .option('--soak', 'kill nobody, and check that memory, descriptors and disk use stay flat')
  .parse()
  .opts();
options.seed ??= randomInt(1_000_000);
options.minutes ??= options.soak ? 30 : 2;

const interruption = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
  process.on(signal, () => {
    process.exitCode = 128 + constants.signals[signal];
    interruption.abort();
  });
}

for (const target of targets) {
  if (interruption.signal.aborted) break;
  if (!(await run(target, options, interruption.signal))) process.exitCode ??= 1;
}
