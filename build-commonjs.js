// Makes dist/commonjs from what tsc has built, for loaders that cannot require an ES module, such as Jest's.
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, posix, sep } from 'node:path';
import { build } from 'esbuild';

const COPY = 'dist/commonjs';

rmSync(COPY, { recursive: true, force: true });
const files = readdirSync('dist', { recursive: true }).filter(
  (file) => !file.startsWith(`lib${sep}cli${sep}`),
);

await build({
  entryPoints: files.filter((file) => file.endsWith('.js')).map((file) => join('dist', file)),
  outbase: 'dist',
  outdir: COPY,
  format: 'cjs',
  platform: 'node',
  // Such a loader has no `import()` either.
  supported: { 'dynamic-import': false },
  logOverride: { 'empty-import-meta': 'error' },
});
for (const file of files.filter((file) => /\.(cjs|json)$/.test(file))) {
  // The package's `imports` do not reach below the package.json of the copy.
  const text = readFileSync(join('dist', file), 'utf8').replace('#jsonc-parser', 'jsonc-parser');
  mkdirSync(dirname(join(COPY, file)), { recursive: true });
  writeFileSync(join(COPY, file), text);
}
writeFileSync(join(COPY, 'package.json'), '{ "type": "commonjs" }');

// These only forward, so that a program with both kinds of module has one declaration of each class.
for (const { types } of Object.values(JSON.parse(readFileSync('package.json', 'utf8')).exports)) {
  if (!types) continue;
  const original = posix.relative(posix.dirname(types.require), types.default).replace(/\.d\.ts$/, '.js');
  const excuse = '// @ts-ignore With "module": "node16", TypeScript objects that this is an ES module.';
  writeFileSync(types.require, `${excuse}\nexport * from '${original}';\n`);
}
