import type { Stack } from '../../lib/core/layer.js';
import type { Message } from '../../lib/core/message.js';
import type { LeaderService, LeaderServicePort } from '../../lib/core/services/replication.js';
import type { VariantOf } from '../../lib/core/schema.js';
import { proposalOf } from './state/entries.js';
import type { LeaderRoute } from './client/leader-route.js';
import type { ReplicaHeader } from './common/messages.js';

/**
 * Connects each machine's `LeaderService` with its counterpart at the leader, and lets the leader's service append to
 * the log.
 */
export class LeaderServices {
  readonly #byMachine = new Map<string, LeaderService>();

  constructor(
    private readonly stack: Stack<ReplicaHeader>,
    private readonly leader: LeaderRoute,
  ) {}

  set(machine: string, service: LeaderService): LeaderServicePort {
    const { stack, leader } = this;
    const consensus = stack.service('consensus');
    this.#byMachine.set(machine, service);
    return {
      tellLeader: (note) =>
        leader.sendUrgently({ type: 'note', machine, sentAt: stack.env.clock.now() }, note),
      proposeAsLeader: (command) =>
        consensus.propose(proposalOf({ type: 'leaderCommand', machine }, 1, command).data, 1),
      time: () => consensus.time(),
    };
  }

  receive({ sender, payload }: Message, header: VariantOf<ReplicaHeader, 'note' | 'noteHeard'>): void {
    const { stack } = this;
    const service = this.#byMachine.get(header.machine);
    if (header.type === 'noteHeard') return service?.noteHeard(header.sentAt);
    if (!service || !this.leader.local) return;
    service.note(payload);
    stack
      .service('consensus')
      .confirmRead(() => stack.send(sender, 'urgent', { ...header, type: 'noteHeard' }));
  }

  leaderChanged(): void {
    for (const service of this.#byMachine.values()) service.leaderChanged(this.leader.local !== undefined);
  }

  readonly machinesReplaced = (): void => {
    for (const service of this.#byMachine.values()) service.machineReplaced();
  };
}
