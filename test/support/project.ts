import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CLI, ROOT } from './processes.js';

/** Makes `folder` a project of its own, in which `import 'quorate'` and `npx quorate` use this build. */
export function installQuorate(folder) {
  const modules = join(folder, 'node_modules');
  mkdirSync(join(modules, '.bin'), { recursive: true });
  writeFileSync(join(folder, 'package.json'), '{ "name": "shop" }');
  symlinkSync(ROOT, join(modules, 'quorate'));
  const command = `#!/bin/sh\nexec '${process.execPath}' '${CLI}' "$@"\n`;
  writeFileSync(join(modules, '.bin/quorate'), command, { mode: 0o755 });
  return folder;
}
