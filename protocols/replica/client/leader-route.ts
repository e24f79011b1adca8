import type { Stack } from '../../../lib/core/layer.js';
import type { Member } from '../../../lib/core/member.js';
import type { VariantOf } from '../../../lib/core/schema.js';
import type { Link } from '../../../lib/core/services/delivery.js';
import { roundTripTicks } from '../../../lib/core/services/round-trip.js';
import { TICK_MS } from '../common/timing.js';
import type { Proposal } from '../state/entries.js';
import type { Leader } from '../leader/leader.js';
import type { ReplicaHeader } from '../common/messages.js';

/** How long an election may take, apart from its round trips. */
const ELECTION_TICKS = 2000 / TICK_MS;
/** The round trips of a ZAB election. RAFT takes three. */
const ELECTION_ROUND_TRIPS = 6;

/** Tracks who leads, and sends to the leader, which may be this member or another. */
export class LeaderRoute {
  name: string | undefined;
  /** For how long no leader has been known. */
  leaderlessTicks = 0;
  /** Set while this member leads. */
  local: Leader | undefined;
  readonly #link: Link;

  constructor(
    private readonly stack: Stack<ReplicaHeader>,
    private readonly onReadIndex: (requestId: number, index: number) => void,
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

  get roundTripTicks(): number {
    return roundTripTicks(this.stack, TICK_MS);
  }

  /** There has been no leader for longer than an election takes, so the majority is probably lost. */
  get hasOutlastedElection(): boolean {
    return this.leaderlessTicks >= ELECTION_TICKS + ELECTION_ROUND_TRIPS * this.roundTripTicks;
  }

  set(name: string | undefined, local: Leader | undefined): void {
    this.name = name;
    this.local = local;
    if (name !== undefined) this.leaderlessTicks = 0;
  }

  tick(): void {
    this.leaderlessTicks = this.name === undefined ? this.leaderlessTicks + 1 : 0;
  }

  /** False if the link has no room for the proposal now. */
  propose(proposal: Proposal): boolean {
    if (!this.hasRoom) return false;
    if (this.local) this.local.propose(proposal);
    else this.stack.send(this.#peer, 'link', { type: 'forward', count: proposal.count }, proposal.data);
    return true;
  }

  /** Call this only while `hasRoom` is true. */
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
