import type { Grant } from '../../blocks/locks/acquisition.js';
import { Lock } from '../../blocks/locks/lock.js';
import { QuorateError } from '../../core/errors.js';
import { EXIT, ExitError } from '../operate/output.js';
import { withClient, type ClientFlags } from './connect.js';
import { exitCodeOf, FORWARDED, runCommand } from './locked-command.js';

export interface LockFlags extends ClientFlags {
  readonly wait?: number;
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
      else if (!(error instanceof QuorateError && error.code === 'TIMEOUT' && flags.wait)) throw error;
      else {
        // With no member to ask, nobody knows whether another holds it.
        const { whyNotReady } = client.status();
        if (whyNotReady === undefined) throw taken;
        throw new QuorateError('NOT_CONNECTED', `No member serves, so nothing was run. ${whyNotReady}`);
      }
    }
  });
