import { InvalidArgumentError, type Command } from 'commander';
import { messageOf, QuorateError } from '../../core/errors.js';
import { realDisk } from '../../runtime/disk.js';
import { realEnv } from '../../runtime/env.js';
import { useThreadPool } from '../../runtime/file-calls.js';
import { OFFLINE_CURE } from '../../storage/errors.js';
import type { Depth } from './directory-scan.js';

const EXIT = { intact: 0, damaged: 1, unchecked: 2 } as const;

const EXIT_HELP = `
It takes no lock and changes nothing, so the member may be running.

Exit codes:
  0  no damage was found (a torn write at the end of the log is harmless)
  1  damage was found
  2  it could not look: bad arguments, no data directory, a newer format, or no access`;

function parseRange(text: string): Depth['records'] {
  const [, from, dash, to] = /^(\d+)(-)?(\d+)?$/.exec(text) ?? [];
  const range = { from: Number(from), to: dash ? Number(to ?? Infinity) : Number(from) };
  if (range.from <= range.to) return range;
  throw new InvalidArgumentError('Write an index or a range of them, such as 120, 120-150 or 120-.');
}

const describeError = (error: unknown): string =>
  `${messageOf(error)}${error instanceof QuorateError ? ` (${error.code})` : ''}`;

async function report(path: string, depth: Depth, json: boolean | undefined): Promise<void> {
  useThreadPool();
  try {
    const { examine } = await import('./examine.js');
    const { contentLines, findingLines, intactLine } = await import('./text.js');
    const found = await examine(realDisk, path, depth);
    const isDamaged = found.damage.length > 0;
    const lines = depth.chunks ? (isDamaged ? [] : [intactLine(found)]) : contentLines(found);
    const cure = isDamaged ? OFFLINE_CURE : undefined;
    console.log(
      json ? JSON.stringify({ ...found, cure }, null, 2) : [...lines, ...findingLines(found)].join('\n'),
    );
    process.exitCode = isDamaged ? EXIT.damaged : EXIT.intact;
  } catch (error) {
    const code = error instanceof QuorateError ? error.code : undefined;
    if (json) console.log(JSON.stringify({ error: { code, message: messageOf(error) } }, null, 2));
    else console.error(describeError(error));
    process.exitCode = EXIT.unchecked;
  }
}

async function runTruncate(path: string, { acceptDataLoss = false }): Promise<void> {
  try {
    const { truncate } = await import('./truncate.js');
    const { isDone, text } = await truncate(realEnv(), path, acceptDataLoss);
    console.log(text);
    process.exitCode = isDone ? EXIT.intact : EXIT.damaged;
  } catch (error) {
    console.error(describeError(error));
    process.exitCode = EXIT.unchecked;
  }
}

export function addLogCommand(program: Command): void {
  const log = program
    .command('log')
    .description('inspect, verify or truncate a data directory, offline')
    // Commander's own code for a mistyped command would read as damage.
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : EXIT.unchecked));
  const onDirectory = (name: string, description: string): Command =>
    log
      .command(name)
      .description(description)
      .argument('<dir>', "a member's data_dir, or a ZooKeeper server's dataDir")
      .option('--json', 'print the report as JSON')
      .addHelpText('after', EXIT_HELP);

  onDirectory('inspect', 'show the owner, vote, snapshot and log segments')
    .option(
      '--records [range]',
      'also list the records, all or such as 120-150, without their data',
      parseRange,
    )
    .action((path: string, { json, records }: { json?: boolean; records?: Depth['records'] | true }) =>
      report(path, { records: records === true ? { from: 0, to: Infinity } : records }, json),
    );
  onDirectory('verify', 'check every checksum, and that the log has no gap').action(
    (path: string, { json }: { json?: boolean }) => report(path, { chunks: true }, json),
  );
  log
    .command('truncate')
    .description("give up a stopped member's log from damage that no member can repair")
    .argument('<dir>', "a member's data_dir, or a ZooKeeper server's dataDir")
    .option('--accept-data-loss', 'do it. Without this it only says what would be lost')
    .action(runTruncate);
}
