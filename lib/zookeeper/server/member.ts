import { join } from 'node:path';
import { builtIns } from '../../built-in.js';
import { setUp, type ChannelOptions, type ChannelSetup } from '../../channel/setup.js';
import type { StackObject } from '../../config/index.js';
import { formatAddress } from '../../core/address.js';
import type { Consensus } from '../../core/services/consensus.js';
import type { Disk } from '../../core/disk.js';
import { QuorateError } from '../../core/errors.js';
import { Channel } from '../../index.js';
import type { Ensemble, ServerEntry, Settings } from '../config/settings.js';
import { ZOOKEEPER_MACHINE } from '../state/commands.js';
import { memberName } from '../state/ensemble.js';
import { ZooKeeperMachine } from '../state/machine.js';

export const CLUSTER = 'zookeeper';
/** Where Apache ZooKeeper keeps its files, under `dataDir` and `dataLogDir`. */
const APACHE_FOLDER = 'version-2';

type Layer = StackObject['protocols'][number];

export const storageDirectory = ({ dataDir }: Pick<Settings, 'dataDir'>): string => join(dataDir, 'quorate');

function peerLayers(
  { servers, bindHost, advertisedHost, allowInsecure }: Ensemble,
  own: ServerEntry,
): Layer[] {
  const hosts = servers.map(({ peer }) => formatAddress(peer));
  return [
    {
      protocol: 'TCP',
      bind_addr: bindHost,
      bind_port: own.peer.port,
      external_addr: advertisedHost,
      allow_insecure: allowInsecure,
    },
    { protocol: 'TCPPING', initial_hosts: hosts },
    ...['MERGE', 'FD_SOCK', 'FD_ALL', 'VERIFY_SUSPECT'].map((protocol) => ({ protocol })),
  ];
}

function stackOf(settings: Settings): StackObject {
  const { ensemble, serverId, consensus, maxStateBytes } = settings;
  const own = ensemble?.servers.find(({ id }) => id === serverId);
  const voters = ensemble?.servers
    .filter(({ role }) => role === 'participant')
    .map(({ id }) => memberName(id));
  return {
    protocols: [
      ...(ensemble && own ? peerLayers(ensemble, own) : [{ protocol: 'LOOPBACK' }]),
      ...['NAKACK', 'UNICAST', 'GMS', 'FRAG'].map((protocol) => ({ protocol })),
      {
        protocol: consensus.toUpperCase(),
        data_dir: storageDirectory(settings),
        // The leader brings the voters into line with an edited zoo.cfg.
        check_members: false,
        // A standalone server has nobody to wait for, and has refused to start instead.
        never_found: ensemble !== undefined && !settings.autocreateDatabase,
        max_log_entries: settings.snapCount,
        ...(voters && { members: voters, learner: own?.role === 'observer' }),
        ...(consensus === 'zab' && { server_id: serverId }),
      },
      { protocol: 'REPLICA', ...(maxStateBytes !== undefined && { max_state_size: maxStateBytes }) },
    ],
  };
}

export function serverSetup(settings: Settings, world: Pick<ChannelOptions, 'env' | 'logger'>): ChannelSetup {
  const name = settings.ensemble ? memberName(settings.serverId) : 'standalone';
  const machines = new Map([[ZOOKEEPER_MACHINE, () => new ZooKeeperMachine()]]);
  const properties = { secret: settings.ensemble?.secrets?.map((secret) => secret.reveal()) };
  return setUp(stackOf(settings), { name, properties, ...world }, { ...builtIns, machines });
}

/** The member of the stack under one server. It hosts the ZooKeeper machine, and no block. */
export class ServerChannel extends Channel {
  constructor(settings: Settings, world: Pick<ChannelOptions, 'env' | 'logger'>) {
    super(serverSetup(settings, world));
  }

  get consensus(): Consensus {
    return this.layerStack.service('consensus') as Consensus;
  }

  get roundTripMs(): number {
    return this.layerStack.service('transport')?.roundTripMs?.() ?? 0;
  }

  /** Serving takes a quorum, and no view. So it must not wait for a coordinator that it cannot reach. */
  async start(): Promise<void> {
    await Promise.race([this.connect(CLUSTER), this.opening]);
  }
}

/** Undefined if the folder is not there. */
export const filesIn = (disk: Disk, folder: string): Promise<string[] | undefined> =>
  disk.list(folder).catch((error: unknown) => {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  });

/** Starting empty beside them would look as if the data had been lost. */
export async function refuseApacheFiles({ dataDir, dataLogDir }: Settings, disk: Disk): Promise<void> {
  for (const directory of [dataDir, dataLogDir ?? dataDir]) {
    const folder = join(directory, APACHE_FOLDER);
    const files = await filesIn(disk, folder);
    if (!files?.some((file) => /^(log|snapshot)\./.test(file))) continue;
    throw new QuorateError(
      'DATA_DIR_MISMATCH',
      `${folder} holds Apache ZooKeeper's data, which this server cannot read. Nothing was changed. Start this server with a new, empty dataDir, ` +
        'and bring the tree across from a running ZooKeeper with "quorate zk copy SOURCE TARGET".',
    );
  }
}

const SETTINGS_BY_OPTION: Readonly<Record<string, string>> = {
  allow_insecure: 'quorate.allowInsecure',
  bind_addr: "the server.N line's host",
  bind_port: 'server.N port',
  data_dir: 'dataDir',
  external_addr: 'quorate.advertisedHost',
  max_state_size: 'quorate.maxStateSize',
};

/** The stack's errors name its own options, which a user of zoo.cfg has never seen. */
export function inZooKeepersTerms(error: unknown): unknown {
  if (!(error instanceof QuorateError)) return error;
  const message = error.message
    .replace(/(?<![\w/])[a-z]+_[a-z]+\b(?!\/)/g, (option) => SETTINGS_BY_OPTION[option] ?? option)
    .replace('the property "secret"', 'quorate.secret');
  return new QuorateError(error.code, message, { cause: error });
}
