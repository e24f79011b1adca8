import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { isatty } from 'node:tty';
import type { Grant } from '../../blocks/locks/acquisition.js';
import { messageOf } from '../../core/errors.js';
import { EXIT, ExitError } from '../operate/output.js';

/** Half of the time between the end of a lease and that of its session. */
const KILL_AFTER_MS = 1000;
export const FORWARDED = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR2'] as const;
const IS_POSIX = process.platform !== 'win32';

/** As a shell reports it. */
export const exitCodeOf = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

/**
 * Kills `target` if this process dies, even by SIGKILL, before it has called the function that is returned. On Windows,
 * libuv does that by itself.
 */
function killWithUs(target: number): () => void {
  const script = 'read -r done || kill -s KILL -- "$1"';
  const watchdog = spawn('/bin/sh', ['-c', script, 'quorate-lock', String(target)], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  // An image without a shell goes without a watchdog.
  for (const emitter of [watchdog, watchdog.stdin]) emitter.on('error', () => undefined);
  return () => void watchdog.stdin.end('\n');
}

/**
 * Runs a command for as long as the grant lasts, and resolves to its exit code. It gets a process group of its own, so
 * that what it starts is stopped too. At a terminal it stays in ours, which it needs for prompts and for Ctrl-Z.
 */
export async function runCommand(
  [file, ...words]: readonly [string, ...string[]],
  { token, signal }: Grant,
): Promise<number> {
  const isAtTerminal = [0, 1, 2].some(isatty);
  const hasGroup = IS_POSIX && !isAtTerminal;
  const env = { ...process.env, QUORATE_LOCK_TOKEN: String(token) };
  const child = spawn(file, words, { stdio: 'inherit', env, detached: hasGroup });
  await once(child, 'spawn').catch((error: unknown) => {
    throw new ExitError(EXIT.noSuchCommand, 'BAD_ARGUMENT', `Cannot run "${file}": ${messageOf(error)}`);
  });
  const target = (hasGroup ? -1 : 1) * (child.pid as number);
  const dismissWatchdog = IS_POSIX ? killWithUs(target) : undefined;
  const send = (name: NodeJS.Signals): void => {
    try {
      process.kill(target, name);
    } catch {
      // They have all ended.
    }
  };
  const forward = (name: NodeJS.Signals): void => {
    // A terminal has sent these to the command as well.
    if (!isAtTerminal || (name !== 'SIGINT' && name !== 'SIGQUIT')) send(name);
  };
  const stop = (): void => {
    send('SIGTERM');
    setTimeout(send, KILL_AFTER_MS, 'SIGKILL');
  };
  for (const name of FORWARDED) process.on(name, forward);
  if (signal.aborted) stop();
  else signal.addEventListener('abort', stop);
  const [code, killedBy] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
  dismissWatchdog?.();
  for (const name of FORWARDED) process.off(name, forward);
  signal.removeEventListener('abort', stop);
  return code ?? exitCodeOf(killedBy);
}
