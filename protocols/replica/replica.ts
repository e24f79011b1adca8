import { defineLayer } from '../../lib/core/layer.js';
import { option } from '../../lib/core/options.js';
import { SESSION_DEFAULTS, type Replication } from '../../lib/core/services/replication.js';
import { replicaHeader } from './common/messages.js';
import { isEntryId } from './state/replay-guard.js';
import { ReplicaNode } from './replica-node.js';
import { TICK_MS } from './common/timing.js';

export const replica = defineLayer(
  {
    name: 'REPLICA',
    summary:
      'Hosts the state machines, and makes each call take effect once, in order, through any change of leader.',
    options: {
      session_timeout: option
        .duration({ min: 4 * TICK_MS })
        .default(SESSION_DEFAULTS.timeoutMs)
        .describe(
          "The leader ends this member's session after this much silence. The lease on its locks is 80% of this.",
        ),
      idempotency_retention: option
        .duration()
        .default(SESSION_DEFAULTS.retentionMs)
        .describe(
          'How long the cluster keeps the outcome of a command that this member sent with an idempotency key. It may keep it longer.',
        ),
      max_state_size: option
        .size()
        .optional()
        .describe(
          "How much memory this member has for the replicated state. The cluster goes by the smallest value of all its members. The default follows from V8's heap limit and the memory of the container or machine.",
        ),
      max_clients: option
        .integer({ min: 0 })
        .default(10_000)
        .describe('How many clients this member serves at once. Any further ones go to other members.'),
      skip_entries: option
        .names()
        .optional()
        .describe(
          "Commands, or calls of a block's `advance` or `sessionEnded`, that hang or crash a machine of yours. Copy each from the message that names it. They are not applied. It must be the same at every member.",
        ),
      skip_checkpoints_until: option
        .integer({ max: Number.MAX_SAFE_INTEGER })
        .default(0)
        .describe(
          'A last resort after DIVERGED, when no code can replay the log as it first ran. Up to this index, other results are accepted.',
        ),
    },
    check({ skip_entries: entries }) {
      const wrong = entries?.find((entry) => !isEntryId(entry));
      if (wrong === undefined) return undefined;
      const message = `"${wrong}" names no entry. Copy it from the member's message, as in 1234@1798890000000.`;
      return { option: 'skip_entries', message };
    },
    header: replicaHeader,
    requires: ['transport', 'consensus', 'link', 'fragmentation'],
    provides: ['replication'],
  },
  (stack, options) => {
    let node: ReplicaNode;

    const replication: Replication = {
      attach(host) {
        node = new ReplicaNode(stack, options, host);
        stack.service('consensus').attach(node);
      },
      setLeaderService: (machine, service) => node.leaderServices.set(machine, service),
      call: (call, isExempt) => node.client.call(call, isExempt),
      obstacle: (machine) => node.client.obstacle(machine),
      keepSession: () => void (node.keepsSession = true),
      version: (machine) => node.executor.versionOf(machine),
      readLocally: (read) => node.client.readLocally(read),
      local: (machine) => node.executor.state.machines.forReading(machine),
      isReady: () => node.isReady,
      size: () => node.size,
      lease: () => ({ session: node.session.id, endsAt: node.session.lease.endsAt }),
      acceptClient: (connection) => node.gateway.accept(connection),
      abandon: () => node.client.abandon(),
    };

    return {
      services: { replication },
      start: () => node.start(),
      up: (message, header) => node.receive(message, header),
      view: () => node.gateway.viewChanged(),
      notice(notice) {
        if (notice.type === 'link-reset') node.linkReset(notice.name);
        else if (notice.type === 'disconnected') node.deadSessions.onDisconnected(notice.member);
        else if (notice.type === 'room') node.onRoom();
      },
      drain: (done) => node.drain(done),
      leave: (done) => node.leave(done),
      close: () => Promise.resolve(node.close()),
    };
  },
);
