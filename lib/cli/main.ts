#!/usr/bin/env node
import { Command, InvalidArgumentError, Option } from 'commander';
import type { LevelWithSilent } from 'pino';
import type { Address } from '../core/address.js';
import { messageOf, QuorateError } from '../core/errors.js';
import { printable } from '../util/printable.js';
import { stderrLogger } from '../runtime/env.js';
import { description, version } from '../core/version.js';
import { addLogCommand } from './log/command.js';
import { addOperatorCommands } from './operate/commands.js';
import { adminOption } from './operate/flags.js';
import { loadPluginsFor } from './shared/plugins.js';
import { WITHOUT_SECRETS } from './shared/usage-errors.js';
import { addStateCommands } from './state/commands.js';
import { addZkCommand } from './zk/command.js';

interface StackFlags {
  readonly D?: Record<string, string>;
  readonly import?: string[];
  readonly admin?: Address;
}

// A command imports its work when it runs, so that a server does not hold the code of the others.
const program = new Command('quorate')
  .version(version)
  .description(description)
  .showHelpAfterError()
  .configureOutput(WITHOUT_SECRETS);
const say = (line: string): void => console.log(line);

function addProperty(text: string, properties: Record<string, string> = {}): Record<string, string> {
  const equals = text.indexOf('=');
  // In -Dsecret:VALUE, the padding of a base64 value would pass for the equals sign.
  if (equals < 1 || /^secret:/.test(text)) throw new InvalidArgumentError('Write it as -Dkey=value.');
  return { ...properties, [text.slice(0, equals).trim()]: text.slice(equals + 1) };
}

/** Java takes a bare `-Dkey` for an empty value. */
const addJavaProperty = (text: string, properties?: Record<string, string>): Record<string, string> =>
  addProperty(text.includes('=') ? text : `${text}=`, properties);

const logLevel = (usual: LevelWithSilent): Option =>
  new Option('--log-level <level>', 'what to log to stderr')
    .choices(['trace', 'debug', 'info', 'warn', 'error', 'silent'])
    .default(usual);

const withStackArguments = (command: Command): Command =>
  command
    .argument('<stack>', "a ready stack's name, or the path of an XML or JSON file")
    .option('-D <key=value>', 'fill a placeholder, or set an option (repeatable)', addProperty)
    .option(
      '--import <module>',
      'a module that exports your layers, blocks or "machines" (repeatable)',
      (file: string, files?: string[]) => [...(files ?? []), file],
    );

const commandOnStack = (name: string): Command => withStackArguments(program.command(name));

program
  .command('demo')
  .description('start three members, kill the leader, and check that nothing is lost')
  .addOption(new Option('--stack <name>', 'the ready stack to run').choices(['raft', 'zab']).default('raft'))
  .action(async ({ stack }: { stack: string }) => {
    const { demo } = await import('./demo/demo.js');
    await demo(stack, say);
  });

program
  .command('zk-server')
  .description("run a server for ZooKeeper's clients")
  .argument('<zoo.cfg>', "ZooKeeper's configuration file")
  .option('-D <key=value>', 'a system property, as ZooKeeper takes it (repeatable)', addJavaProperty)
  .option('-X <flag>', 'a flag for the JVM, which is ignored')
  .addOption(adminOption())
  .addOption(logLevel('info'))
  .action(async (config: string, flags: StackFlags & { logLevel: LevelWithSilent }) => {
    const { runZooKeeperServer } = await import('./zk-server.js');
    await runZooKeeperServer(config, {
      properties: flags.D,
      admin: flags.admin,
      logger: stderrLogger(flags.logLevel),
    });
  });

commandOnStack('check')
  .description('print what a stack resolves to, or what is wrong with it')
  .option('--json', 'print it as a JSON stack')
  .action(async (stack: string, flags: StackFlags & { json?: boolean }) => {
    const { builtIns } = await import('../built-in.js');
    const { check } = await import('./check.js');
    const { layers } = await loadPluginsFor(stack, flags);
    const definitions = [...builtIns.layers, ...layers];
    const { output, warnings, propertyWarnings } = check(stack, {
      definitions,
      properties: flags.D,
      json: flags.json,
    });
    for (const warning of [...warnings, ...propertyWarnings]) console.error(`warning: ${warning}`);
    say(output);
  });

commandOnStack('run')
  .description('run one member, and print its views and leaders')
  .option('--name <name>', "the member's name (default: random)")
  .option('--cluster <name>', 'the cluster to join (default: "quorate")')
  .addOption(adminOption())
  .addOption(logLevel('warn'))
  .addOption(
    new Option('--trace', "log each message's way through the layers").implies({ logLevel: 'trace' }),
  )
  .action(
    async (
      stack: string,
      flags: StackFlags & { name?: string; cluster?: string; logLevel: LevelWithSilent },
    ) => {
      const { run } = await import('./run.js');
      const { layers, blocks, machines } = await loadPluginsFor(stack, flags);
      const logger = stderrLogger(flags.logLevel);
      await run(
        stack,
        flags.cluster,
        { name: flags.name, properties: flags.D, layers, blocks, machines, logger, admin: flags.admin },
        (line) => say(printable(line)),
      );
    },
  );

addStateCommands(program);
addLogCommand(program);
addOperatorCommands(program, withStackArguments);
addZkCommand(program);

try {
  await program.parseAsync();
} catch (error) {
  console.error(error instanceof QuorateError ? `${error.message} (${error.code})` : messageOf(error));
  process.exitCode = 1;
}
