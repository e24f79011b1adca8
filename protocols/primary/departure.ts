import type { Consensus, ConsensusControl } from '../../lib/core/services/consensus.js';
import type { Stack } from '../../lib/core/layer.js';
import { withoutMembers, type Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import { ownerOf } from '../../lib/core/incarnation.js';
import { roundTripMs } from '../../lib/core/services/round-trip.js';
import type { Deaths } from './deaths.js';
import type { PrimaryHeader } from './messages.js';

/** A closing voter waits this long for a leader to remove it, if all other members are closing too. */
const LEADERLESS_MS = 1500;

/**
 * This member's orderly close. A voter asks to be removed first, or it would still count towards
 * the size of a majority.
 */
export class Departure {
  #stopsAt: number | undefined;
  #finish: (() => void) | undefined;
  readonly #sendToSilent: ((to: Member, message: Message) => void) | undefined;

  constructor(
    private readonly stack: Stack<PrimaryHeader>,
    private readonly consensus: Pick<Consensus, 'request'>,
    private readonly control: Pick<ConsensusControl, 'logSummary' | 'announceLeaving' | 'retire'>,
    private readonly deaths: Pick<Deaths, 'isDead' | 'isLeaving'>,
  ) {
    this.#sendToSilent = stack.service('transport').keepSilentConnections?.();
  }

  /**
   * Tells the peers by when this member will have stopped. If the removal fails, members on other
   * hosts have no other proof.
   */
  announce(withinMs: number): void {
    this.#stopsAt = this.stack.env.clock.now() + withinMs;
    this.tick();
  }

  leave(done: () => void): void {
    this.control.announceLeaving();
    const finish = (this.#finish = (denial?: Error): void => {
      pending.cancel();
      this.#finish = undefined;
      this.stack.env.clock.atTurnEnd(() => {
        if (denial) this.control.retire();
        done();
      });
    });
    const pending = this.consensus.request({ kind: 'remove', name: this.stack.name }, finish);
    this.tick();
  }

  tick(): void {
    if (this.#stopsAt === undefined) return;
    const { stack } = this;
    const summary = this.control.logSummary();
    const others = withoutMembers(stack.view?.members ?? [], [stack.self]);
    const withinMs = this.#stopsAt - stack.env.clock.now();
    const voters = (summary?.voters ?? []).flatMap(({ name, disk }) => {
      const owner = ownerOf(disk);
      return owner && owner.id !== stack.self.id ? { id: owner.id, name, address: owner.address } : [];
    });
    // Include the voters by address, because a stalled voter may have dropped out of both the view and the link.
    const peers = [
      ...voters.filter(({ id }) => !this.deaths.isDead(id)),
      ...others,
      ...stack.service('link').peers(),
    ];
    for (const peer of new Map(peers.map((one) => [one.id, one])).values()) {
      const header = { type: 'closing', withinMs } as const;
      stack.send(peer, 'urgent', header);
      this.#sendToSilent?.(peer, stack.compose(peer, 'urgent', header));
    }
    if (!this.#finish || summary?.hasLeader) return;
    if (!summary?.voters.some(({ disk }) => disk === summary.disk) || summary.hasStopped)
      return this.#finish();
    const staying = [...voters, ...others].filter(({ id }) => !this.deaths.isLeaving(id));
    if (
      staying.length === 0 &&
      (others.length === 0 || summary.leaderlessMs >= LEADERLESS_MS + 3 * roundTripMs(stack))
    )
      this.#finish();
  }
}
