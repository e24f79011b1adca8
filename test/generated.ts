import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { builtIns } from '../lib/built-in.js';
import { layerReference, stackJsonSchema } from '../lib/config/index.js';
import { errorsPage } from './errors-page.js';
import { limitsPage } from './limits-page.js';

const ROOT = join(import.meta.dirname, '..');

/** Takes texts by their path from the project's root, and gives pairs of a full path and the formatted text. */
export const formatted = (files) =>
  Promise.all(
    Object.entries(files).map(async ([name, text]) => {
      const filepath = join(ROOT, name);
      return [filepath, await format(text, { ...(await resolveConfig(filepath)), filepath })];
    }),
  );

/** The files that follow from declarations in the source, but for the API reference, which takes seconds to make. */
export const generatedFiles = () =>
  formatted({
    'docs/reference/errors.md': errorsPage(),
    'docs/reference/layers.md': layerReference(builtIns.layers),
    'docs/reference/limits.md': limitsPage(),
    'stacks/stack.schema.json': JSON.stringify(stackJsonSchema(builtIns.layers)),
  });

if (process.argv[1] === import.meta.filename) {
  for (const [path, text] of await generatedFiles()) writeFileSync(path, text);

  const { API_FOLDER, apiReference } = await import('./docs/api-pages.js');
  const { files, problems } = await apiReference();
  rmSync(join(ROOT, API_FOLDER), { recursive: true, force: true });
  mkdirSync(join(ROOT, API_FOLDER));
  for (const [path, text] of await formatted(files)) writeFileSync(path, text);
  if (problems.length > 0) {
    console.error(`${problems.join('\n')}\n\nThe API reference has ${problems.length} gaps, listed above.`);
    process.exitCode = 1;
  }
}
