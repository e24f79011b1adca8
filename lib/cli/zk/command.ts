import type { Command } from 'commander';

/** Its arguments are parsed apart, since zkCli has forms such as `-server` that commander refuses to declare. */
export function addZkCommand(program: Command): void {
  program
    .enablePositionalOptions()
    .command('zk')
    .description('a ZooKeeper shell like zkCli, and "zk copy" (see "quorate zk --help")')
    .argument('[arguments...]')
    .helpOption(false)
    .allowUnknownOption()
    .passThroughOptions()
    .action(async (words: string[]) => {
      const { zk } = await import('./main.js');
      await zk(words);
    });
}
