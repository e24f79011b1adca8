import { Command } from 'commander';
import { badArgument } from '../../zookeeper/client/arguments.js';
import { ZooKeeperClient, type ClientOptions } from '../../zookeeper/client/index.js';
import { parseConnectString } from '../../zookeeper/client/settings.js';
import { WITHOUT_SECRETS } from '../shared/usage-errors.js';
import { addConnectionFlags, addLimitFlags, wholeNumber } from './connection-flags.js';
import { SYSTEM_ROOT, TreeCopy, type Side } from './copy.js';

/** The path is no chroot here: the target's parents may be missing, and problems name whole paths. */
async function connect(connectString: string, options: ClientOptions): Promise<Side & AsyncDisposable> {
  const { root } = parseConnectString(connectString).chroot;
  if (`${root}/`.startsWith(`${SYSTEM_ROOT}/`))
    throw badArgument(`${SYSTEM_ROOT} belongs to its servers, and is never copied. Name another path.`);
  const client = await ZooKeeperClient.connect(connectString.replace(/\/.*/s, ''), options);
  return { root, client, [Symbol.asyncDispose]: () => client.close() };
}

function report({ counts }: TreeCopy, { root }: Side): void {
  console.log(
    `Nodes: ${counts.created} created, ${counts.overwritten} overwritten, ${counts.identical} already there. ` +
      `Sequence counters raised: ${counts.counters}. Problems: ${counts.problems}.\n` +
      `Skipped: ${counts.ephemeral} ephemeral${root === '/' ? `, and ${SYSTEM_ROOT}` : ''}.\n` +
      'Versions, times and zxids start anew. Container and TTL nodes look persistent, and are copied as such.',
  );
}

export function copyCommand(): Command {
  const command = new Command('quorate zk copy')
    .configureOutput(WITHOUT_SECRETS)
    .description('Copies a tree with its data, ACLs and sequence counters. Stop its writers first.')
    .argument('<source>', 'host:port,host:port/path')
    .argument('<target>', 'the same; the path is what the source node becomes')
    .option('--overwrite', 'replace the data and ACL of nodes that differ (none is ever deleted)')
    .option('--max-counter-steps <count>', "how far to raise one node's counter", wholeNumber, 1_000_000);
  const limits = addLimitFlags(command);
  const sourceFlags = addConnectionFlags(command, 'source');
  const targetFlags = addConnectionFlags(command, 'target');

  return command.action(
    async (from: string, to: string, flags: { overwrite?: boolean; maxCounterSteps: number }) => {
      await using source = await connect(from, { ...limits(), ...sourceFlags() });
      await using target = await connect(to, { ...limits(), ...targetFlags() });

      // An interrupted copy still gives the nodes that it has begun their final ACLs.
      const stop = new AbortController();
      for (const name of ['SIGINT', 'SIGTERM'])
        process.once(name, () => stop.abort(new Error('Interrupted. Run it again to copy the rest.')));
      const copy = new TreeCopy(source, target, {
        overwrite: flags.overwrite ?? false,
        maxCounterSteps: flags.maxCounterSteps,
        signal: stop.signal,
        problem: (text) => console.error(text),
      });
      try {
        await copy.run();
      } finally {
        report(copy, source);
      }
      if (copy.counts.problems > 0) process.exitCode = 1;
    },
  );
}
