import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { filesIn } from '../docs/markdown.js';
import { ROOT, sandbox } from '../support/processes.js';
import { lan } from './lan.js';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const GUIDE = filesIn(read('docs/guides/testing.md'));
const BODY = read('test/system/under-fake-timers.js');
const TESTS_IN_BODY = BODY.match(/^test\(/gm).length;
const ENTRY_POINTS = Object.entries(JSON.parse(read('package.json')).exports)
  .filter(([, target]) => target.types)
  .map(([path]) => `quorate${path.slice(1)}`);

const JEST = [join(ROOT, 'node_modules/jest/bin/jest.js'), '--runInBand', '--json', '--testTimeout=40000'];
const VITEST = [
  join(ROOT, 'node_modules/vitest/vitest.mjs'),
  'run',
  '--reporter=json',
  '--testTimeout=40000',
];

const IMPORT_UNDER_FAKES = `
  timers.useFakeTimers();
  const quorate = await import('quorate');
  const testing = await import('quorate/testing');
`;

describe("users' test runners", function () {
  this.timeout(120_000);
  const { start, directory } = sandbox();
  const { host } = lan();

  /** Has a copy of the package and no link, because runners transform what lies outside node_modules. */
  async function run(args, files) {
    const cwd = directory();
    const installed = join(cwd, 'node_modules/quorate');
    mkdirSync(installed, { recursive: true });
    for (const part of ['package.json', 'dist', 'stacks'])
      cpSync(join(ROOT, part), join(installed, part), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules'), join(installed, 'node_modules'));
    symlinkSync(join(ROOT, 'node_modules/vitest'), join(cwd, 'node_modules/vitest'));
    for (const [name, text] of Object.entries({ 'package.json': '{}', ...files }))
      writeFileSync(join(cwd, name), text);
    const command = [...host().inside, process.execPath, ...args];
    const { code, stdout, stderr } = await start('ip', command, { cwd, env: { TMPDIR: cwd } }).ended;
    expect(code, stdout + stderr).to.equal(0);
    return stdout;
  }
  const passed = async (args, files) => JSON.parse(await run(args, files)).numPassedTests;

  it('Jest requires every entry point with no settings, and fakes no timer of ours', async () => {
    const files = {
      'hits.test.js': GUIDE['hits.test.js'],
      // Jest's jsdom environment lacks this global.
      'dom.test.js': `delete globalThis.structuredClone;\n${GUIDE['hits.test.js']}`,
      'entries.test.js': `test.each(${JSON.stringify(ENTRY_POINTS)})('%s', (name) => void require(name));`,
      'fakes.test.js': `
        const timers = jest.useFakeTimers();
        const quorate = require('quorate');
        const testing = require('quorate/testing');
        ${BODY}`,
    };
    expect(await passed(JEST, files)).to.equal(2 + ENTRY_POINTS.length + TESTS_IN_BODY);
  });

  it('Jest imports the package into an ES module', async () => {
    const files = {
      'fakes.test.mjs': `import { jest as timers } from '@jest/globals'; ${IMPORT_UNDER_FAKES} ${BODY}`,
    };
    expect(await passed(['--experimental-vm-modules', ...JEST], files)).to.equal(TESTS_IN_BODY);
  });

  it('Vitest runs the guide, and fakes no timer of ours', async () => {
    const files = {
      'report.test.js': GUIDE['report.test.js'],
      'time.test.js': GUIDE['time.test.js'],
      'fakes.test.js': `
        import { afterEach, beforeEach, expect, test, vi as timers } from 'vitest';
        ${IMPORT_UNDER_FAKES} ${BODY}`,
    };
    expect(await passed(VITEST, files)).to.equal(3 + TESTS_IN_BODY);
  });

  for (const flags of ['commonjs --moduleResolution node10 --ignoreDeprecations 6.0', 'node16']) {
    it(`a CommonJS project has the types of every entry point, with --module ${flags}`, async () => {
      const main = `
        ${ENTRY_POINTS.map((name, place) => `export * as entry${place} from '${name}';`).join('\n')}
        import { Channel, type Services } from 'quorate';
        declare module 'quorate' { interface Services { mine: number } }
        export const names: (keyof Services)[] = ['mine', 'transport'];
        // @ts-expect-error A stack is no number.
        void Channel.open(1);`;
      const tsc = join(ROOT, 'node_modules/typescript/bin/tsc');
      const words = `main.ts --strict --noEmit --skipLibCheck --module ${flags}`.split(' ');
      expect(await run([tsc, ...words], { 'main.ts': main })).to.equal('');
    });
  }

  it('Node gives `require` and `import` the same classes', async () => {
    const main = `import('quorate').then(({ Channel }) => console.log(Channel === require('quorate').Channel));`;
    expect(await run(['main.cjs'], { 'main.cjs': main })).to.equal('true\n');
  });
});
