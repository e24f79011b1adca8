import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { program } from 'commander';
import { ROOT } from '../support/processes.js';
import { BUGS } from './bugs.js';

program
  .name('npm run plant --')
  .description(
    'Plants each classic bug in a temporary copy of the source, and shows that the hunt catches it.',
  )
  .argument('[text]', 'only the bugs whose name has this', '')
  .option('--count <seeds>', 'how many seeds to go through before giving up on one', '20000')
  .option('--jobs <processes>', 'how many to run at once', '2')
  .parse();
const [text] = program.processedArgs;
const { count, jobs } = program.opts();

/** A crash shows nothing about the checks. One inside a layer is reported with its message but not its class. */
const BROKEN_PROGRAM =
  /^(Type|Reference|Syntax)Error|Cannot (read|set) properties|is not (a function|defined|iterable)/;

const hunt = (cwd, ...args) =>
  spawnSync(process.execPath, ['--import=tsx', 'test/hunt/main.ts', ...args], { cwd, encoding: 'utf8' })
    .stdout;

/** What the hunt said of the first seed that fails with the bug, and only with it. */
function catchOf({ only, edits }) {
  const copy = mkdtempSync(join(tmpdir(), 'quorate-planted-'));
  try {
    for (const part of ['lib', 'protocols', 'stacks', 'test', 'package.json', 'tsconfig.json'])
      cpSync(join(ROOT, part), join(copy, part), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
    for (const [file, before, after] of edits)
      writeFileSync(join(copy, file), readFileSync(join(copy, file), 'utf8').replace(before, after));
    const output = hunt(copy, '--count', count, '--jobs', jobs, '--only', only, '--bail');
    const [, seed, about, failure] = /^Seed (\d+) \((.*?)\) failed: (.*)/m.exec(output) ?? [];
    if (!seed) return undefined;
    if (about === 'unknown' || BROKEN_PROGRAM.test(failure))
      throw new Error(`The edit broke the program:\n${output}`);
    if (!hunt(ROOT, '--from', seed, '--count', '1').endsWith('1 seeds, 0 failed\n'))
      throw new Error(`Seed ${seed} fails without the bug too.`);
    return `seed ${seed}: ${failure.replace(/^\w*Error( \[\w+\])?: /, '').slice(0, 110)}`;
  } finally {
    rmSync(copy, { recursive: true });
  }
}

const bugs = Object.entries(BUGS).filter(([name]) => name.includes(text));
let missed = 0;
for (const [name, bug] of bugs) {
  const caught = catchOf(bug);
  if (!caught) missed++;
  console.log(caught ? `Caught  ${name}\n          ${caught}` : `MISSED  ${name}`);
}
console.log(`${bugs.length} bugs, ${missed} missed`);
process.exitCode = missed > 0 || bugs.length === 0 ? 1 : 0;
