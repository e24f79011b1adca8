// The build's step after tsc. It puts the part of zod that lib/core/zod.ts exports into that module's
// output, so that a member loads one file of zod in place of 95. Nothing of Quorate's own is bundled.
import { readFileSync } from 'node:fs';
import { build } from 'esbuild';

const read = (file) => readFileSync(new URL(file, import.meta.resolve('zod/package.json')), 'utf8');
const { version } = JSON.parse(read('package.json'));

await build({
  absWorkingDir: import.meta.dirname,
  entryPoints: ['lib/core/zod.ts'],
  outfile: 'dist/lib/core/zod.js',
  bundle: true,
  format: 'esm',
  platform: 'node',
  banner: { js: `/*\nPart of zod ${version}.\n\n${read('LICENSE')}*/` },
});
