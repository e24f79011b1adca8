import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { builtIns } from '../lib/built-in.js';
import { layerReference, stackJsonSchema } from '../lib/config/index.js';
import { errorCodes } from '../lib/core/errors.js';

const errorPage = () =>
  [
    '# Errors\n',
    'Every error is a `QuorateError` with one of these as its `code`. Codes are stable, and messages are not. This page is generated from the source.\n',
    '| Code | Meaning |\n|---|---|',
    ...Object.entries(errorCodes).map(([code, meaning]) => `| \`${code}\` | ${meaning} |`),
  ].join('\n');

/** The files that follow from declarations in the source: what each should hold, by path. */
export async function generatedFiles() {
  const files = {
    'docs/layers.md': layerReference(builtIns.layers),
    'docs/errors.md': errorPage(),
    'stacks/stack.schema.json': JSON.stringify(stackJsonSchema(builtIns.layers)),
  };
  return Promise.all(
    Object.entries(files).map(async ([name, text]) => {
      const filepath = join(import.meta.dirname, '..', name);
      return [filepath, await format(text, { ...(await resolveConfig(filepath)), filepath })];
    }),
  );
}

if (process.argv[1] === import.meta.filename) {
  for (const [path, text] of await generatedFiles()) writeFileSync(path, text);
}
