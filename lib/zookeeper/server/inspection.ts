import type { HostedServer } from '../../admin/member/inspector.js';
import type { Service } from './service.js';
import { monitorFigures } from './words.js';

/** What the admin pages and the operator's tools see of a server. */
export const inspectionOf = (service: Service): HostedServer => ({
  role: () => service.role,
  whyNotReady() {
    const { role, channel } = service;
    if (role && role !== 'read-only') return undefined;
    const state = role ? 'This server serves only reads.' : 'This server serves nobody.';
    const cause = channel.status().whyNotReady ?? service.membership.shortfall;
    return `${state} ${cause ?? 'No leader with a quorum has confirmed it lately.'}`;
  },
  // One that is behind may not have the configuration in force.
  problem: () => (service.replication.isReady() ? service.membership.heldBackEdit : undefined),
  figures: () =>
    Object.fromEntries(
      Object.entries(monitorFigures(service))
        .filter(([name]) => name !== 'version' && name !== 'server_state')
        .map(([name, value]) => [`zk_${name}`, Number(value)]),
    ),
  whyVotersAreFixed:
    "A ZooKeeper server's leader keeps the voters in line with the server.N lines, and would undo this. " +
    'Edit those in every zoo.cfg and restart the servers one by one, or use "quorate zk reconfig".',
});
