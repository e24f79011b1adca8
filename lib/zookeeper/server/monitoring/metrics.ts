import type { Channel } from '../../../index.js';
import type { Clock } from '../../../util/clock.js';
import type { ZooKeeperMachine } from '../../state/machine.js';
import type { Tree } from '../../state/tree.js';
import type { ConnectionFactory } from '../connections/connection-factory.js';
import type { RoleTracker } from '../ensemble/role-tracker.js';
import type { SessionTracker } from '../sessions/session-tracker.js';
import type { WatchManager } from '../watch-manager.js';

/** The numbers that `mntr` prints, by ZooKeeper's names without `zk_`. */
export type Metrics = Record<string, string | number>;

/** ZooKeeper counts the root twice. */
export const nodeCount = (tree: Tree): number => tree.nodes.size + 1;

/** Returns a function that reads the current values. */
export const metricsOf =
  (
    channel: Pick<Channel, 'name' | 'view' | 'status'>,
    clock: Clock,
    machine: () => ZooKeeperMachine,
    roles: Pick<RoleTracker, 'role' | 'startedAt'>,
    connections: Pick<ConnectionFactory, 'stats' | 'size' | 'outstanding'>,
    sessions: Pick<SessionTracker, 'local'>,
    watches: Pick<WatchManager, 'count'>,
  ) =>
  (): Metrics => {
    const { stats } = connections;
    const { tree, sessions: globalSessions } = machine();
    const { voters = [], commitIndex = 0, appliedIndex = 0 } = channel.status();
    const learners = channel.view?.members.filter(({ name }) => name !== channel.name) ?? [];
    const followers = learners.filter(({ name }) => voters.includes(name)).length;
    return {
      avg_latency: stats.averageLatency.toFixed(4),
      max_latency: Math.floor(stats.maxLatency),
      min_latency: Math.floor(stats.minLatency),
      packets_received: stats.received,
      packets_sent: stats.sent,
      num_alive_connections: connections.size,
      outstanding_requests: connections.outstanding.requests,
      znode_count: nodeCount(tree),
      watch_count: watches.count,
      ephemerals_count: [...tree.ephemerals.values()].reduce((sum, nodes) => sum + nodes.size, 0),
      approximate_data_size: tree.bytes,
      global_sessions: globalSessions.size,
      local_sessions: sessions.local.size,
      uptime: Math.floor(clock.now() - roles.startedAt),
      quorum_size: voters.length,
      unapplied_commits: commitIndex - appliedIndex,
      ...(roles.role === 'leader' && {
        learners: learners.length,
        synced_followers: followers,
        synced_observers: learners.length - followers,
      }),
    };
  };
