import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const CLI = join(ROOT, 'dist/lib/cli/main.js');

/** Call it inside `describe`. What it starts and makes is gone after each test. */
export function sandbox() {
  let children = [];
  let directories = [];

  afterEach(async () => {
    for (const { child } of children) child.kill('SIGKILL');
    await Promise.all(children.map(({ ended }) => ended));
    for (const directory of directories) rmSync(directory, { recursive: true, force: true });
    [children, directories] = [[], []];
  });

  function start(command, args, options = {}) {
    const child = spawn(command, args, { cwd: ROOT, ...options, env: { ...process.env, ...options.env } });
    const output = { stdout: '', stderr: '', code: undefined };
    const changes = new EventEmitter();
    for (const stream of ['stdout', 'stderr']) {
      child[stream]
        .setEncoding('utf8')
        .on('data', (text) => changes.emit('change', (output[stream] += text)));
    }
    const ended = once(child, 'close').then(([code]) => {
      output.code = code;
      changes.emit('change');
      return output;
    });
    async function printed(pattern) {
      while (!pattern.test(output.stdout)) {
        if (output.code !== undefined)
          throw new Error(`Ended without ${pattern}:\n${output.stdout}${output.stderr}`);
        await once(changes, 'change');
      }
      return pattern.exec(output.stdout);
    }
    children.push({ child, ended });
    return { child, ended, printed };
  }

  return {
    start,
    node: (args, options) => start(process.execPath, args, options),
    directory() {
      directories.push(mkdtempSync(join(tmpdir(), 'quorate-test-')));
      return directories.at(-1);
    },
  };
}
