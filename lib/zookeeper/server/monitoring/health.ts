import type { StatusReporter } from '../../../machines/machine-client.js';
import type { Backend } from '../backend.js';
import type { QuorumMonitor } from '../ensemble/quorum-monitor.js';
import { takesWrites, type Role } from '../role.js';
import type { Metrics } from './metrics.js';

/** What the admin pages and the operator's commands see of a server. */
export const healthOf = (
  backend: Pick<Backend, 'channel' | 'isReady'>,
  role: () => Role | undefined,
  quorum: Pick<QuorumMonitor, 'whyTooFewVoters' | 'heldBackEdit'>,
  metrics: () => Metrics,
): StatusReporter => ({
  role,
  whyNotReady() {
    if (takesWrites(role())) return undefined;
    const state = role() ? 'This server serves only reads.' : 'This server serves nobody.';
    const cause = backend.channel.status().whyNotReady ?? quorum.whyTooFewVoters;
    return `${state} ${cause ?? 'No leader with a quorum has confirmed it lately.'}`;
  },
  // A server that is behind may not have the configuration in force.
  problem: () => (backend.isReady() ? quorum.heldBackEdit : undefined),
  figures: () =>
    Object.fromEntries(Object.entries(metrics()).map(([name, value]) => [`zk_${name}`, Number(value)])),
  whyVotersAreFixed:
    "A ZooKeeper server's leader keeps the voters in line with the server.N lines, and would undo this. " +
    'Edit those in every zoo.cfg and restart the servers one by one, or use "quorate zk reconfig".',
});
