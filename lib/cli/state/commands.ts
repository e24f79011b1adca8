import type { Command } from 'commander';
import { addressOption, durationOption, withCallFlags } from '../operate/flags.js';
import { EXIT, jsonLine, reportFailure } from '../operate/output.js';
import type { ClientFlags } from './connect.js';
import type { LockFlags } from './lock.js';

const SECONDS = 10;
const KEY_EXITS = `\nExits with ${EXIT.notFound} if there is no such entry.`;

/** The commands that use replicated state, as a client. */
export function addStateCommands(program: Command): void {
  const command = (usage: string, description: string): Command =>
    withCallFlags(program.command(usage).description(description).addOption(addressOption()), SECONDS).option(
      '--cluster <name>',
      'refuse a member of any other cluster',
    );
  const maps = () => import('./maps.js');

  command('get <map> <key>', "print an entry's value")
    .addHelpText('after', KEY_EXITS)
    .action((map: string, key: string, flags: ClientFlags) =>
      reportFailure(flags, async () => (await maps()).get(map, key, flags)),
    );
  command('set <map> <key> <json>', 'set an entry')
    .addOption(durationOption('--ttl <duration>', 'how long the entry lasts'))
    .addHelpText('after', `\nExits with ${EXIT.outcomeUnknown} if the entry may have been set.`)
    .action((map: string, key: string, json: string, flags: ClientFlags & { ttl?: number }) =>
      reportFailure(flags, async () => (await maps()).set(map, key, json, flags)),
    );
  command('delete <map> <key>', 'delete an entry')
    .addHelpText('after', KEY_EXITS)
    .action((map: string, key: string, flags: ClientFlags) =>
      reportFailure(flags, async () => (await maps()).remove(map, key, flags)),
    );
  command('list <map> [prefix]', 'print the entries, in the order of their keys').action(
    (map: string, prefix: string | undefined, flags: ClientFlags) =>
      reportFailure(flags, async () => (await maps()).list(map, prefix, flags)),
  );
  command('watch <map> [prefix]', 'print each change, until interrupted')
    .option('--from <revision>', 'begin with the changes after this revision')
    .addHelpText('after', `\nExits with ${EXIT.compacted} if those changes are no longer kept.`)
    .action((map: string, prefix: string | undefined, flags: ClientFlags & { from?: string }) =>
      reportFailure(flags, async () => (await maps()).watch(map, prefix, flags), jsonLine),
    );
  command('lock <name> <command...>', 'run a command under a lock, and stop it if the lock is lost')
    .usage('[options] <name> -- <command...>')
    .addOption(durationOption('--wait <duration>', 'give up if another holds the lock for this long', 0))
    .addHelpText(
      'after',
      `\nExits as the command does, with ${EXIT.lockTaken} if --wait has passed, and with ${EXIT.lockLost} if the lock was lost.`,
    )
    .action((name: string, words: [string, ...string[]], flags: LockFlags) =>
      reportFailure(flags, async () => (await import('./lock.js')).lock(name, words, flags)),
    );
}
