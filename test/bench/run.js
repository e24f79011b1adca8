import { readFileSync, writeFileSync } from 'node:fs';
import { InvalidArgumentError, program } from 'commander';
import { chart } from './chart.js';
import { compare } from './compare.js';
import { measure } from './measure.js';
import { canIsolate, rerunIsolated } from './namespace.js';
import { plan } from './plan.js';
import { report } from './report.js';
import { GROWTH_SUITES, SUITES, WIDTH_SUITES } from './suites.js';

const numberThat = (isValid, expected) => (text) => {
  if (isValid(Number(text))) return Number(text);
  throw new InvalidArgumentError(`Give ${expected}.`);
};
const count = numberThat((value) => Number.isInteger(value) && value > 0, 'a whole number above 0');
const seconds = numberThat((value) => Number.isFinite(value) && value >= 0.01, 'seconds, from 0.01');

function pattern(text) {
  try {
    return new RegExp(text, 'i');
  } catch (error) {
    throw new InvalidArgumentError(error.message);
  }
}

const flags = program
  .name('npm run bench --')
  .option('--peers', 'run the peers too, all in a network namespace with only loopback')
  .option('--growth', 'also measure larger groups and more data')
  .option('--width', 'also measure every feature, at more sizes')
  .option('--only <pattern>', 'the rows whose label, key or suite matches this regular expression', pattern)
  .option('--launches <count>', 'launches of each trial', count, 3)
  .option('--seconds <seconds>', 'length of a measurement', seconds, 2)
  .option('--warm-up <seconds>', 'load before each measurement', seconds, 3)
  .option('--long-warm-up <seconds>', 'load for the compilers, before the first measurement', seconds, 60)
  // Not the system's temporary directory, which may be in memory, where fsync costs nothing.
  .option('--dir <directory>', 'where logs are written', 'quorate-data')
  .option('--profile <directory>', 'write CPU profiles of the Node processes')
  .option('--json <file>', 'save the raw figures, after every launch')
  .option('--from <file>', 'report figures saved by --json, and measure nothing')
  .option('--chart <file>', 'write the ratios as an SVG bar chart')
  .parse()
  .opts();

const inMs = (seconds) => Math.round(seconds * 1000);

function measureAsFlagsSay() {
  const suites = [...SUITES, ...(flags.width ? WIDTH_SUITES : []), ...(flags.growth ? GROWTH_SUITES : [])];
  const planned = plan(suites, { only: flags.only ?? /^/, peers: flags.peers });
  if (planned.length === 0) program.error(`No row matches ${flags.only}.`);
  return measure(planned, {
    launches: flags.launches,
    parentDirectory: flags.dir,
    timing: {
      warmUpMs: inMs(flags.warmUp),
      longWarmUpMs: inMs(flags.longWarmUp),
      measureMs: inMs(flags.seconds),
    },
    execArgv: flags.profile ? ['--cpu-prof', `--cpu-prof-dir=${flags.profile}`] : [],
    save: (results) => flags.json && writeFileSync(flags.json, `${JSON.stringify(results, null, 2)}\n`),
  });
}

// The whole run moves, so that every contender sees the same loopback.
if (flags.peers && !flags.from && canIsolate()) process.exit(await rerunIsolated());

const results = flags.from ? JSON.parse(readFileSync(flags.from, 'utf8')) : await measureAsFlagsSay();
const sections = compare([...SUITES, ...WIDTH_SUITES, ...GROWTH_SUITES], results.series);
console.log(report(sections, results));
if (flags.chart) writeFileSync(flags.chart, chart(sections));
if (results.failures.length > 0) process.exitCode = 1;
