import type { Stack } from '../../../lib/core/layer.js';
import type { Member } from '../../../lib/core/member.js';
import type { VariantOf } from '../../../lib/core/schema.js';
import type { Link } from '../../../lib/core/services/delivery.js';
import type { Proposal } from '../state/entries.js';
import type { LeaderDuties } from '../leader/leader.js';
import type { ReplicaHeader } from '../common/messages.js';

/** The way to the leader, be it this member or another. */
export class LeaderRoute {
  name: string | undefined;
  /** Set while this member leads. */
  duties: LeaderDuties | undefined;
  readonly #link: Link;

  constructor(
    private readonly stack: Stack<ReplicaHeader>,
    private readonly onReadIndex: (question: number, index: number) => void,
  ) {
    this.#link = stack.service('link');
  }

  get #isSelf(): boolean {
    return this.name === this.stack.name;
  }

  get #peer(): Member | undefined {
    return this.name === undefined ? undefined : this.#link.peer(this.name);
  }

  get isReachable(): boolean {
    return this.#isSelf || this.#peer !== undefined;
  }

  get hasRoom(): boolean {
    return this.#isSelf || (this.name !== undefined && this.#link.hasRoom(this.name));
  }

  /** False if there is no room for it now. */
  propose(proposal: Proposal): boolean {
    if (!this.hasRoom) return false;
    if (this.duties) this.duties.propose(proposal);
    else this.stack.send(this.#peer, 'link', { type: 'forward', count: proposal.count }, proposal.data);
    return true;
  }

  /** Call it only while there is room. */
  askReadIndex(id: number): void {
    if (this.#isSelf) this.stack.service('consensus').confirmRead((index) => this.onReadIndex(id, index));
    else this.stack.send(this.#peer, 'link', { type: 'read', id });
  }

  keepAlive(nonce: string, sentAt: number): void {
    this.sendUrgently({ type: 'keepalive', nonce, sentAt });
  }

  sendUrgently(header: VariantOf<ReplicaHeader>, payload?: Buffer): void {
    const peer = this.#isSelf ? this.stack.self : this.#peer;
    if (peer) this.stack.send(peer, 'urgent', header, payload);
  }
}
