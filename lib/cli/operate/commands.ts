import type { Command } from 'commander';
import type { Address } from '../../core/address.js';
import type { BackupFlags } from './backup.js';
import {
  addressArgument,
  addressOption,
  DEFAULT_ADDRESS_TEXT,
  defaultAddress,
  timeoutOption,
  withCallFlags,
  type CallFlags,
} from './flags.js';
import type { MemberFlags } from './members.js';
import { runAndReport, EXIT } from './output.js';
import type { RestoreFlags } from './restore.js';

const LOOK_SECONDS = 5;
const WORK_SECONDS = 30;

const atOneMember = (parent: Command, usage: string, seconds: number): Command =>
  withCallFlags(parent.command(usage).addOption(addressOption()), seconds);

function addMembersCommand(program: Command): void {
  const members = program
    .command('members')
    .description('list the members, or change the voters or the leader')
    .addHelpText(
      'afterAll',
      `\nExits with 1 if nothing was done, and ${EXIT.outcomeUnknown} if a change may yet be made.`,
    );
  atOneMember(members, 'list', LOOK_SECONDS)
    .description('list the members, and say which of them vote')
    .action((flags: MemberFlags) =>
      runAndReport(flags, async () => (await import('./members.js')).listMembers(flags)),
    );
  for (const [command, description] of [
    ['add', 'give a vote to a running member, once it has caught up'],
    ['remove', 'take the vote from a live or a dead member'],
  ] as const) {
    atOneMember(members, `${command} <name>`, WORK_SECONDS)
      .description(description)
      .action((name: string, flags: MemberFlags) =>
        runAndReport(flags, async () =>
          (await import('./members.js')).changeMembers({ command, name }, flags),
        ),
      );
  }
  atOneMember(members, 'transfer [name]', WORK_SECONDS)
    .description('hand the lead to that voter, or to any other')
    .action((name: string | undefined, flags: MemberFlags) =>
      runAndReport(flags, async () =>
        (await import('./members.js')).changeMembers({ command: 'transfer', name }, flags),
      ),
    );
  atOneMember(members, 'found', WORK_SECONDS)
    .description('found a new cluster, once, although a listed member is absent')
    .action((flags: MemberFlags) =>
      runAndReport(flags, async () => (await import('./members.js')).found(flags)),
    );
  atOneMember(members, 'force', WORK_SECONDS)
    .description('go on without a majority that is lost for good')
    .option('--accept-data-loss', 'do it. Without this it only says what may be lost')
    .action((flags: MemberFlags) =>
      runAndReport(flags, async () => (await import('./members.js')).force(flags)),
    );
}

/** `withStackArguments` gives a command the argument and flags that `run` has for its stack. */
export function addOperatorCommands(
  program: Command,
  withStackArguments: (command: Command) => Command,
): void {
  withCallFlags(program.command('status'), LOOK_SECONDS)
    .description("show a cluster's members, roles, terms and lag, and what is wrong with it")
    .argument(
      '[address...]',
      `members to ask first, as HOST:PORT (default: ${DEFAULT_ADDRESS_TEXT})`,
      (text: string, earlier?: Address[]) => [...(earlier ?? []), addressArgument(text)],
    )
    .addHelpText(
      'after',
      `\nExits with 0 if the cluster is healthy, ${EXIT.unhealthy} if not, and 1 if nobody answers.`,
    )
    .action((addresses: Address[], flags: CallFlags) =>
      runAndReport(flags, async () =>
        (await import('./status.js')).status(
          addresses.length > 0 ? addresses : [await defaultAddress()],
          flags,
        ),
      ),
    );

  addMembersCommand(program);

  atOneMember(program, 'backup <file>', WORK_SECONDS)
    .description("write a running cluster's replicated state to a file")
    .option('--local', 'take what this member has applied, which needs no quorum')
    .option('--overwrite', 'replace the file if it exists')
    .action((file: string, flags: BackupFlags) =>
      runAndReport(flags, async () => (await import('./backup.js')).backup(file, flags)),
    );

  withStackArguments(program.command('restore').argument('<file>', 'the backup'))
    .description("put a backup into a new member's empty data directory")
    .option('--name <name>', "the member's name")
    .option('--cluster <name>', 'the cluster that it will join (default: "quorate")')
    .option('--json', 'print the result, or the error, as JSON')
    .addOption(timeoutOption('how long it may take'))
    .addHelpText(
      'after',
      '\nFor a ZooKeeper server, give its zoo.cfg as the stack. The name must end in .cfg.',
    )
    .action((file: string, stack: string, flags: RestoreFlags) =>
      runAndReport(flags, async () => (await import('./restore.js')).restore(file, stack, flags)),
    );
}
