import { inspector, type HostedServer } from '../../admin/member/inspector.js';
import type { ChannelOptions } from '../../channel/setup.js';
import type { Consensus, ConsensusStatus } from '../../core/services/consensus.js';
import type { Call, LeaderService, LeaderServicePort } from '../../core/services/replication.js';
import { Channel } from '../../index.js';
import { clientOf } from '../../machines/machine-client.js';
import type { Settings } from '../config/settings.js';
import { ZOOKEEPER_MACHINE } from '../state/commands.js';
import { ZooKeeperMachine } from '../state/machine.js';
import { CLUSTER, serverSetup } from './member.js';

/** All that a server needs from the channel under it. No other file of the server reaches into the channel. */
export interface Backend {
  /** For its public API only: name, view, status, events and closing. */
  readonly channel: Channel;
  /** Resolves once the stack runs. Serving takes a quorum and no view, so this does not wait for a coordinator. */
  start(): Promise<void>;
  /** Submits a command or a query, which ends through its callbacks. With `givesBack`, a full queue does not refuse it. */
  call(call: Call, givesBack?: boolean): void;
  /** This server's copy of the state, whose hooks report its changes. A snapshot replaces it. */
  localMachine(): ZooKeeperMachine;
  /** The version of the machine that holds in the cluster. */
  machineVersion(): number;
  /** Whether a leader is known, and this server has caught up. */
  isReady(): boolean;
  setLeaderService(service: LeaderService): LeaderServicePort;
  consensusStatus(): ConsensusStatus;
  readonly changeVoters: Consensus['request'];
  /** The transport's estimate for its peers, or 0 if it has none. */
  roundTripMs(): number;
  /** Shows the server in the admin pages and the operator's commands. */
  setHostedServer(server: HostedServer): void;
}

/** Reaches the services of the stack that a channel keeps to itself. */
class ServerChannel extends Channel {
  constructor(settings: Settings, world: Pick<ChannelOptions, 'env' | 'logger'>) {
    super(serverSetup(settings, world));
  }

  get consensus(): Consensus {
    return this.layerStack.service('consensus') as Consensus;
  }

  get roundTripMs(): number {
    return this.layerStack.service('transport')?.roundTripMs?.() ?? 0;
  }

  async start(): Promise<void> {
    await Promise.race([this.connect(CLUSTER), this.opening]);
  }
}

/** Builds the channel of one server. It hosts the ZooKeeper machine, and no block. */
export function createBackend(settings: Settings, world: Pick<ChannelOptions, 'env' | 'logger'>): Backend {
  const channel = new ServerChannel(settings, world);
  const client = clientOf(channel, 'The ZooKeeper server');
  const { replication } = client.parts;
  const { consensus } = channel;
  return {
    channel,
    start: () => channel.start(),
    call: (call, givesBack) => replication.call(call, givesBack),
    localMachine: () => client.local(ZOOKEEPER_MACHINE, ZooKeeperMachine),
    machineVersion: () => replication.version(ZOOKEEPER_MACHINE),
    isReady: () => replication.isReady(),
    setLeaderService: (service) => replication.setLeaderService(ZOOKEEPER_MACHINE, service),
    consensusStatus: () => consensus.status(),
    changeVoters: (request, done) => consensus.request(request, done),
    roundTripMs: () => channel.roundTripMs,
    setHostedServer(server) {
      channel[inspector].server = server;
    },
  };
}
