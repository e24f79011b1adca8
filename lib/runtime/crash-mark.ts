import { closeSync, existsSync, openSync, readFileSync, rmSync, writeFileSync, writeSync } from 'node:fs';
import { Worker } from 'node:worker_threads';
import type { CrashMark } from '../core/env.js';

const WATCH = { everyMs: 500, polls: 6 };

/**
 * Warns when a mark stays unchanged. It runs in its own thread, and writes to descriptor 2 because `process.stderr`
 * would wait for the main thread.
 */
const WATCHDOG = `
const { readFileSync, writeSync } = require('node:fs');
const { path, warning, everyMs, polls } = require('node:worker_threads').workerData;
let last = '';
let same = 0;
setInterval(() => {
  const text = readFileSync(path, 'utf8').split('\\n')[0];
  same = text === last ? same + 1 : 0;
  last = text;
  if (text && same === polls) writeSync(2, warning.split('%s').join(text) + '\\n');
}, everyMs);
`;

/** The mark only helps with diagnosis, so a failure to read or write it must not stop a member. */
function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

/**
 * Writes are synchronous and need no fsync, because the page cache outlives the process. Only the file's first line is
 * the mark.
 */
export function openCrashMark(path: string, warning: string): CrashMark {
  const left = existsSync(path)
    ? attempt(() => readFileSync(path, 'utf8').split('\n').slice(0, -1)[0] ?? '')
    : undefined;
  attempt(() => writeFileSync(path, '', { mode: 0o600 }));
  let descriptor: number | undefined;
  let watchdog: Worker | undefined;

  function stop(): void {
    void watchdog?.terminate();
    attempt(() => descriptor !== undefined && closeSync(descriptor));
    watchdog = descriptor = undefined;
  }

  function start(): number {
    const opened = openSync(path, 'r+');
    attempt(() => {
      watchdog = new Worker(WATCHDOG, {
        eval: true,
        execArgv: [],
        env: {},
        workerData: { path, warning, ...WATCH },
      });
      watchdog.on('error', () => undefined).unref();
    });
    return opened;
  }

  return {
    left,
    write: (line) => void attempt(() => writeSync((descriptor ??= start()), `${line}\n`, 0)),
    stop,
    remove() {
      stop();
      attempt(() => rmSync(path));
    },
  };
}
