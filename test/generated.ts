import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { builtIns } from '../lib/built-in.js';
import { layerReference, stackJsonSchema } from '../lib/config/index.js';
import { limitsPage } from './limits-page.js';

/** The files that follow from declarations in the source: what each should hold, by path. */
export async function generatedFiles() {
  const files = {
    'docs/reference/layers.md': layerReference(builtIns.layers),
    'docs/reference/limits.md': limitsPage(),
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
