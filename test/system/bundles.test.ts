import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { build } from 'esbuild';
import { PAGE } from '../../lib/admin/http/page.js';
import { ROOT, sandbox } from '../support/processes.js';

const { exports } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const ENTRY_POINTS = Object.keys(exports)
  .filter((path) => exports[path].default)
  .map((path) => `quorate${path.slice(1)}`);

describe('a bundle made by esbuild, in a folder with no node_modules', () => {
  const { node, directory } = sandbox();

  async function run(folder, contents, options) {
    const outfile = join(folder, options.format === 'esm' ? 'main.mjs' : 'main.cjs');
    const stdin = { contents, resolveDir: ROOT };
    const { warnings } = await build({ stdin, outfile, bundle: true, platform: 'node', ...options });
    expect(warnings).to.eql([]);
    const { code, stdout, stderr } = await node([outfile], { cwd: folder, env: { NODE_PATH: '' } }).ended;
    expect({ code, stderr }).to.eql({ code: 0, stderr: '' });
    return stdout;
  }

  for (const format of ['esm', 'cjs']) {
    it(`runs stack files, data directories, schedules, CBOR and the admin pages, as minified ${format}`, async () => {
      const folder = directory();
      for (const name of ['local.json', 'local.xml'])
        copyFileSync(join(ROOT, 'stacks', name), join(folder, name));
      const printed = await run(folder, `import './test/system/bundled-program.js';`, {
        format,
        minify: true,
      });
      const { pages, ...counts } = JSON.parse(printed);
      expect(counts).to.eql({ 'local.json': [2], 'local.xml': [2], elastic: [2], raft: [2] });
      expect(pages['/']).to.equal(PAGE);
      expect(pages['/metrics']).to.include('quorate_ready 1');
      expect(pages['/cluster']).to.include('"leader"');
    });
  }

  // In CommonJS the order of imports cannot matter, so one bundle covers all entry points.
  for (const [format, names] of [['cjs', ENTRY_POINTS], ...ENTRY_POINTS.map((name) => ['esm', [name]])]) {
    it(`loads ${names.length > 1 ? 'every entry point' : names[0]} as ${format}`, async () => {
      const lines = names.map(
        (name, n) => `import * as m${n} from '${name}'; console.log(Object.keys(m${n}).length > 0);`,
      );
      expect(await run(directory(), lines.join('\n'), { format })).to.equal('true\n'.repeat(names.length));
    });
  }
});
