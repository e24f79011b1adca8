import type { ChannelOptions } from '../../channel/setup.js';
import type { Consensus, ConsensusStatus } from '../../core/services/consensus.js';
import type { Call, LeaderService, LeaderServicePort } from '../../core/services/replication.js';
import { Channel } from '../../index.js';
import type { StatusReporter } from '../../machines/machine-client.js';
import type { Settings } from '../config/settings.js';
import { zookeeper, type ZooKeeperMachine } from '../state/machine.js';
import { CLUSTER, memberOf } from './member.js';

/** All that a server needs from the channel under it. */
export interface Backend {
  /** For its name, view, status, events and closing. */
  readonly channel: Channel;
  /** Resolves once the stack runs. Serving takes a quorum and no view, so this does not wait for a coordinator. */
  start(): Promise<void>;
  /** Submits a command or a query, which ends through its callbacks. With `isExempt`, a full queue does not refuse it. */
  call(call: Call, isExempt?: boolean): void;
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
  setStatusReporter(reporter: StatusReporter): void;
}

/** Opens the channel of one server, with the ZooKeeper block on it. */
export async function createBackend(
  settings: Settings,
  channelOptions: Pick<ChannelOptions, 'env' | 'logger'>,
): Promise<Backend> {
  const { stack, options } = memberOf(settings);
  const channel = await Channel.open(stack, { ...options, ...channelOptions, blocks: [zookeeper] });
  const block = channel.block(zookeeper);
  const consensus = channel.service('consensus') as Consensus;
  const transport = channel.service('transport');
  return {
    channel,
    start: () =>
      new Promise((resolve, reject) => {
        channel.once('listening', resolve);
        channel.connect(CLUSTER).then(resolve, reject);
      }),
    call: (call, isExempt) => block.enqueue(call, isExempt),
    localMachine: () => block.local(),
    machineVersion: () => block.version,
    isReady: () => block.isReady,
    setLeaderService: (service) => block.setLeaderService(service),
    consensusStatus: () => consensus.status(),
    changeVoters: (request, done) => consensus.request(request, done),
    roundTripMs: () => transport?.roundTripMs?.() ?? 0,
    setStatusReporter: (reporter) => block.setStatusReporter(reporter),
  };
}
