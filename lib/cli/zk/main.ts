import { Command } from 'commander';
import { WITHOUT_SECRETS } from '../shared/usage-errors.js';
import { addConnectionFlags, addLimitFlags } from './connection-flags.js';
import { copyCommand } from './copy-command.js';
import { readCommands } from './prompt.js';
import { Shell, usage } from './shell.js';

const ZKCLI_FLAGS = new Map([
  ['-server', '--server'],
  ['-timeout', '--timeout'],
]);

export async function zk(words: readonly string[]): Promise<void> {
  if (words[0] === 'copy') await copyCommand().parseAsync(words.slice(1), { from: 'user' });
  else await runShell(words);
}

async function runShell(words: readonly string[]): Promise<void> {
  const program = new Command('quorate zk')
    .configureOutput(WITHOUT_SECRETS)
    .description('Runs one command, or else those that are typed or piped in.')
    .argument('[command...]')
    .option('--server <host:port,.../chroot>', 'also written -server', '127.0.0.1:2181')
    .option('-r, --read-only', 'accept a server that has no quorum')
    .passThroughOptions()
    .addHelpText('after', `\nCommands:\n${usage()}\n\nTo copy a tree, see "quorate zk copy --help".`);
  const limits = addLimitFlags(program);
  const security = addConnectionFlags(program);
  const { args } = program.parse(withLongFlags(words, program), { from: 'user' });
  const { server, readOnly } = program.opts<{ server: string; readOnly?: boolean }>();

  const shell = new Shell(server, { ...limits(), ...security(), allowReadOnly: readOnly });
  try {
    if (args[0] !== 'help') await shell.connect();
    const succeeded = args.length > 0 ? await shell.run(args) : await readCommands(shell);
    if (!succeeded) process.exitCode = 1;
  } finally {
    await shell.close();
  }
}

/** Only before the command, after which `-server` could be data. */
function withLongFlags(words: readonly string[], { options }: Command): string[] {
  const result = [...words];
  for (let index = 0; result[index]?.startsWith('-'); index++) {
    const word = result[index] as string;
    result[index] = ZKCLI_FLAGS.get(word) ?? word;
    if (options.some(({ long, required }) => required && long === result[index])) index++;
  }
  return result;
}
