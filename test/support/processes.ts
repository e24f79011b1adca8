import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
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
    return { child, output, ended, printed };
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

/**
 * Consecutive loopback ports that were free a moment ago. They lie below those that the system gives to
 * outgoing connections, so one stays free while its member restarts.
 */
export async function freePortRange(count) {
  for (;;) {
    const first = randomInt(10_000, 30_000);
    const ports = Array.from({ length: count }, (_, place) => first + place);
    const servers = ports.map((port) => createServer().listen(port, '127.0.0.1'));
    const outcomes = await Promise.allSettled(servers.map((server) => once(server, 'listening')));
    await Promise.all(servers.map((server) => once(server.close(), 'close')));
    const failure = outcomes.find(({ status }) => status === 'rejected')?.reason;
    if (!failure) return ports;
    if (failure.code !== 'EADDRINUSE') throw failure;
  }
}

/** Waits until the assertions in `check` hold, and resolves to its result. Any other error ends the wait. */
export async function eventually(check, timeoutMs = 40_000) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (error.name !== 'AssertionError' || performance.now() > deadline) throw error;
    }
    await sleep(20);
  }
}
