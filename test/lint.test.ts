import { fileURLToPath } from 'node:url';
import { expect } from 'chai';
import { ESLint } from 'eslint';
import tseslint from 'typescript-eslint';

const cwd = fileURLToPath(new URL('..', import.meta.url));

// The samples are not files on disk, so the compiler has no types for them.
const eslint = new ESLint({ cwd, overrideConfig: tseslint.configs.disableTypeChecked });

async function brokenRules(filePath, code) {
  const [{ messages }] = await eslint.lintText(code, { filePath });
  return [...new Set(messages.map(({ ruleId, message }) => ruleId ?? message))];
}

function refuses(rule, file, samples) {
  for (const code of samples) {
    it(`refuses in ${file}: ${code}`, async () => {
      // An import against the order of the folders mostly closes a cycle too.
      const broken = (await brokenRules(file, code)).filter(
        (one) => rule !== 'quorate/layout' || one !== 'quorate/no-cycle',
      );
      expect(broken).to.deep.equal([rule]);
    });
  }
}

function accepts(file, samples) {
  for (const code of samples) {
    it(`accepts in ${file}: ${code}`, async () => expect(await brokenRules(file, code)).to.deep.equal([]));
  }
}

const imports = (...specifiers) => specifiers.map((specifier) => `import '${specifier}';`);
const LAYER = 'protocols/raft/sample.ts';

describe('lint rules', () => {
  describe('layout', () => {
    const rule = 'quorate/layout';
    refuses(rule, 'lib/core/sample.ts', imports('../wire/a.js', './../a.js', 'quorate'));
    accepts('lib/core/sample.ts', imports('./view.js', 'zod'));

    refuses(rule, LAYER, imports('../zab/a.js', '../raft-extra/a.js', '../../lib/runtime/env.js', 'quorate'));
    refuses(rule, LAYER, [
      "export * from '../zab/zab.js';",
      "export { zab } from '../zab/zab.js';",
      "export type Zab = import('../zab/zab.js').Zab;",
    ]);
    accepts(
      LAYER,
      imports(...['core', 'wire', 'storage', 'consensus'].map((name) => `../../lib/${name}/a.js`)),
    );
    accepts('protocols/raft/roles/sample.ts', imports('../state.js', '../../../lib/core/view.js'));

    refuses(rule, 'lib/blocks/sample.ts', [
      ...imports('../../protocols/raft/a.js'),
      "void import('../../protocols/a.js');",
    ]);
    accepts('lib/index.ts', imports('../protocols/raft/raft.js'));
    accepts('lib/built-in.ts', imports('../protocols/raft/raft.js'));
    accepts('test/sample.test.ts', imports('../protocols/raft/raft.js'));

    for (const [lower, higher] of [
      ['util', 'core'],
      ['wire', 'storage'],
      ['storage', 'consensus'],
      ['stack', 'machines'],
      ['machines', 'channel'],
      ['channel', 'blocks'],
      ['channel', 'admin'],
      ['admin', 'objects'],
      ['zookeeper', 'cli'],
    ]) {
      refuses(rule, `lib/${lower}/sample.ts`, imports(`../${higher}/a.js`));
      accepts(`lib/${higher}/sample.ts`, imports(`../${lower}/a.js`));
    }
    refuses(rule, 'lib/objects/sample.ts', imports('../a.js'));
    refuses(rule, 'lib/index.ts', imports('./zookeeper/a.js'));
    refuses(rule, 'lib/cli/sample.ts', imports('../../protocols/raft/a.js', 'quorate'));
    refuses(rule, 'lib/unlisted/sample.ts', imports('../core/view.js'));

    refuses(rule, 'examples/sample.js', imports('../lib/index.js', 'zod', 'fs', 'quorate-extras'));
    accepts('examples/sample.js', imports('quorate', 'quorate/testing', 'node:fs', './bank.js'));
  });

  describe('cycles', () => {
    const rule = 'quorate/no-cycle';
    // view.ts imports member.ts, and lib/core/services imports lib/core.
    refuses(rule, 'lib/core/member.ts', [
      "import './view.js';",
      "export type { View } from './view.js';",
      "void import('./view.js');",
    ]);
    refuses(rule, 'lib/core/sample.ts', imports('./services/transport.js'));
    accepts('lib/core/view.ts', imports('./member.js'));
  });

  describe('time, chance and IO', () => {
    for (const file of [LAYER, 'lib/consensus/sample.ts', 'lib/storage/sample.ts']) {
      refuses('no-restricted-globals', file, ['setTimeout(String, 1);']);
      refuses('no-restricted-properties', file, ['Math.random();']);
      refuses('no-restricted-imports', file, imports('node:fs'));
      refuses('no-restricted-syntax', file, ["void import('./other.js');"]);
    }
    refuses('no-restricted-globals', LAYER, [
      'setInterval(String, 1);',
      'setImmediate(String);',
      'queueMicrotask(String);',
      'process.nextTick(String);',
      'Date.now();',
      'performance.now();',
      'crypto.randomUUID();',
      'globalThis.setTimeout(String, 1);',
    ]);
    refuses('no-restricted-imports', LAYER, [
      ...imports('fs', 'node:timers/promises', 'node:dgram', 'pino'),
      "export { randomBytes } from 'node:crypto';",
      "export { connect } from 'node:net';",
      "import net from 'node:net'; net.connect(1);",
    ]);
    accepts(LAYER, [
      ...imports('node:zlib', 'node:path'),
      "export { isIP } from 'node:net';",
      "export { createHash } from 'node:crypto';",
    ]);
    accepts('lib/runtime/sample.ts', ["import 'node:fs'; String(Math.random());"]);
    refuses('no-restricted-globals', 'lib/runtime/sample.ts', ['setTimeout(String, 1);']);
  });

  describe('waiting', () => {
    refuses('no-restricted-syntax', LAYER, [
      'export const layer = { async up() {} };',
      'export const reopen = async () => {};',
      'await Promise.resolve();',
    ]);
    refuses('no-restricted-syntax', 'lib/consensus/sample.ts', ['export async function ship() {}']);
    accepts(LAYER, [
      'export const layer = { async open() { await Promise.all([].map(async () => {})); } };',
      'export class Log { async close() { await Promise.resolve(); } }',
      'export async function open() { await Promise.resolve(); }',
      'export const close = async () => { await Promise.resolve(); };',
    ]);
    accepts('lib/storage/sample.ts', ['export async function sync() { await Promise.resolve(); }']);
  });

  describe('general rules', () => {
    refuses('@typescript-eslint/no-non-null-assertion', 'lib/channel/sample.ts', [
      'export const first = [1][0]!;',
    ]);
    refuses('@typescript-eslint/no-unused-vars', 'test/sample.test.ts', ['const unused = 1;']);
    refuses('no-undef', 'examples/sample.js', ['missing();']);
    accepts('test/sample.test.ts', [
      "import { expect } from 'chai'; it('holds', () => { expect(true).to.be.true; });",
    ]);

    it('checks the source with types and the tests without, and skips dist', async () => {
      const project = new ESLint({ cwd });
      const severity = async (file) =>
        (await project.calculateConfigForFile(file)).rules['@typescript-eslint/no-floating-promises']?.[0];
      expect(await severity(LAYER)).to.equal(2);
      expect(await severity('lib/index.ts')).to.equal(2);
      expect(await severity('test/sample.test.ts')).to.equal(undefined);
      expect(await project.isPathIgnored('dist/lib/index.js')).to.equal(true);
    });
  });
});
