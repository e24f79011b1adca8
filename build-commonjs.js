// Makes dist/commonjs from what tsc has built, for loaders that cannot require an ES module, such as Jest's.
import { cpSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join, sep } from 'node:path';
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
for (const file of files) if (/\.(cjs|json)$/.test(file)) cpSync(join('dist', file), join(COPY, file));

const manifest = { type: 'commonjs', imports: { '#jsonc-parser': 'jsonc-parser' } };
writeFileSync(join(COPY, 'package.json'), JSON.stringify(manifest));
