import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import type { Grant } from '../../blocks/locks/acquisition.js';
import { Lock } from '../../blocks/locks/lock.js';
import { messageOf, QuorateError } from '../../core/errors.js';
import { EXIT, ExitError } from '../operate/output.js';
import { withClient, type ClientFlags } from './connect.js';

export interface LockFlags extends ClientFlags {
  readonly wait?: number;
}

/** Half of the time between the end of a lease and that of its session. */
const KILL_AFTER_MS = 1000;
const FORWARDED = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

/** As a shell reports it. */
const exitCodeOf = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

/** Resolves to the command's exit code. It gets a process group of its own, so that what it starts is stopped too. */
async function runCommand(
  [file, ...words]: readonly [string, ...string[]],
  { token, signal }: Grant,
): Promise<number> {
  const hasGroups = process.platform !== 'win32';
  const env = { ...process.env, QUORATE_LOCK_TOKEN: String(token) };
  const child = spawn(file, words, { stdio: 'inherit', env, detached: hasGroups });
  await once(child, 'spawn').catch((error: unknown) => {
    throw new ExitError(EXIT.noSuchCommand, 'BAD_ARGUMENT', `Cannot run "${file}": ${messageOf(error)}`);
  });
  const send = (name: NodeJS.Signals): void => {
    try {
      process.kill((hasGroups ? -1 : 1) * (child.pid as number), name);
    } catch {
      // They have all ended.
    }
  };
  const stop = (): void => {
    send('SIGTERM');
    setTimeout(send, KILL_AFTER_MS, 'SIGKILL');
  };
  for (const name of FORWARDED) process.on(name, send);
  if (signal.aborted) stop();
  else signal.addEventListener('abort', stop);
  const [code, killedBy] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
  for (const name of FORWARDED) process.off(name, send);
  signal.removeEventListener('abort', stop);
  return code ?? exitCodeOf(killedBy);
}

export const lock = (
  name: string,
  command: readonly [string, ...string[]],
  flags: LockFlags,
): Promise<void> =>
  withClient(flags, async (client) => {
    const taken = new ExitError(
      EXIT.lockTaken,
      'TIMEOUT',
      `Another holds the lock "${name}". Nothing was run.`,
    );
    const handle = new Lock(client, name);
    const interrupted = new AbortController();
    // While it waits, an interrupt must give up the place in the queue, or the next in line would wait for the session.
    const interrupt = (signal: NodeJS.Signals): void => interrupted.abort(signal);
    for (const signal of FORWARDED) process.on(signal, interrupt);
    const work = (grant: Grant): Promise<number> => {
      for (const signal of FORWARDED) process.off(signal, interrupt);
      return runCommand(command, grant);
    };
    const { signal } = interrupted;
    try {
      const code =
        flags.wait === 0
          ? (await handle.tryRun(work, { signal, timeout: flags.timeout })).value
          : await handle.run(work, { signal, timeout: flags.wait });
      if (code === undefined) throw taken;
      process.exitCode = code;
    } catch (error) {
      if (signal.aborted) process.exitCode = exitCodeOf(signal.reason as NodeJS.Signals);
      else throw error instanceof QuorateError && error.code === 'TIMEOUT' && flags.wait ? taken : error;
    }
  });
