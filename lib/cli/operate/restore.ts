import { stat } from 'node:fs/promises';
import { builtIns } from '../../built-in.js';
import { readBackupFile } from '../../admin/member/administration.js';
import { DEFAULT_CLUSTER } from '../../channel/channel.js';
import { setUp, type ChannelSetup } from '../../channel/setup.js';
import { interruptionError } from '../../core/wait-options.js';
import { seedDirectory, sharedDirectoryOf, type ConsensusOptions } from '../../consensus/index.js';
import { messageOf, QuorateError } from '../../core/errors.js';
import { checkName } from '../../core/names.js';
import { loadPluginsFor } from '../shared/plugins.js';
import type { Result } from './output.js';
import { Progress, sizeText } from './progress.js';

export interface RestoreFlags {
  readonly json?: boolean;
  readonly timeout?: number;
  readonly name?: string;
  readonly cluster?: string;
  readonly D?: Record<string, string>;
  readonly import?: string[];
}

/** Whether the stack is an elastic one with a `data_dir`, which belongs to no one member. */
const sharesDirectory = ({ layers }: Pick<ChannelSetup, 'layers'>): boolean =>
  layers.some(({ definition }) => definition.provides?.includes('primary')) &&
  layers.some(
    ({ definition, options }) =>
      definition.provides?.includes('consensus') &&
      sharedDirectoryOf(options as ConsensusOptions) !== undefined,
  );

async function restoreInto(
  { name, env, layers }: ChannelSetup,
  cluster: string,
  path: string,
  { timeout = Infinity }: RestoreFlags,
): Promise<Result> {
  const layer = layers.find(({ definition }) => definition.provides?.includes('consensus'));
  const options = layer?.options as ConsensusOptions | undefined;
  const isShared = sharesDirectory({ layers });
  if (!layer || !options || (options.storage === 'memory' && !isShared)) {
    throw new QuorateError(
      'BAD_ARGUMENT',
      'This stack keeps nothing on disk. Restore into "raft" or "zab", or give "elastic" a data_dir. An elastic group in memory takes a backup as "restore" in connect().',
    );
  }
  const { size } = await stat(path).catch((cause: unknown) => {
    throw new QuorateError('BAD_BACKUP', `Cannot read the backup: ${messageOf(cause)}`, { cause });
  });
  const progress = new Progress('Restoring', size);
  const deadline = env.clock.now() + timeout;
  async function* counted(): AsyncIterable<Uint8Array> {
    for await (const bytes of readBackupFile(path)) {
      if (env.clock.now() > deadline) throw interruptionError('TIMEOUT', 'the restore. Nothing was written');
      progress.add(bytes.length);
      yield bytes;
    }
  }
  const member = { name, cluster, env, log: env.log };
  const directory = await seedDirectory(layer.definition.name, member, options, counted()).finally(() =>
    progress.end(),
  );
  return {
    json: { member: isShared ? undefined : name, cluster, directory, bytes: progress.bytes },
    lines: [
      `Restored ${sizeText(progress.bytes)} into ${directory}, for ${isShared ? 'the workers' : name} of cluster "${cluster}".`,
      isShared
        ? 'Start the workers.'
        : 'Start all listed members, or start a majority and run "quorate members found" once.',
    ],
  };
}

async function restoreServer(path: string, config: string, flags: RestoreFlags): Promise<Result> {
  if (flags.name ?? flags.cluster ?? flags.import)
    throw new QuorateError(
      'BAD_ARGUMENT',
      'A zoo.cfg takes no --name, --cluster or --import. Leave them out.',
    );
  const { loadSettings } = await import('../../zookeeper/config/load.js');
  const { CLUSTER, inZooKeepersTerms, memberOf } = await import('../../zookeeper/server/member.js');
  const { refuseApacheFiles } = await import('../../zookeeper/server/main/data-dir.js');
  const { settings } = loadSettings(config, flags.D);
  const { stack, options } = memberOf(settings);
  const setup = setUp(stack, options, builtIns);
  await refuseApacheFiles(settings, setup.env.disk);
  return restoreInto(setup, CLUSTER, path, flags).catch((error: unknown) => {
    throw inZooKeepersTerms(error);
  });
}

/** Fills one member's data directory, and opens no socket. The cluster is founded when the members start. */
export async function restore(path: string, target: string, flags: RestoreFlags): Promise<Result> {
  if (target.endsWith('.cfg')) return restoreServer(path, target, flags);
  const { name, cluster = DEFAULT_CLUSTER, D: properties } = flags;
  checkName('The name of a cluster', cluster);
  const { layers } = await loadPluginsFor(target, flags);
  const setup = setUp(target, { name, properties, layers }, builtIns);
  if (!setup.isNamed && !sharesDirectory(setup))
    throw new QuorateError('BAD_ARGUMENT', 'A data directory belongs to one member. Name it with --name.');
  return restoreInto(setup, cluster, path, flags);
}
