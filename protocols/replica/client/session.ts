import type { Clock } from '../../../lib/util/clock.js';
import { KEEPALIVES_PER_TIMEOUT, TICK_MS } from '../common/timing.js';
import type { Declared } from '../state/declarations.js';
import { proposalOf, registrationOf, type Proposal } from '../state/entries.js';
import type { Capacity } from '../state/member-limits.js';
import { Commands } from './commands.js';
import type { LeaderRoute } from './leader-route.js';
import { Lease } from './lease.js';

/** The member or client whose session it is. A member knows its name, address and sizes only once it has started. */
export interface SessionOwner {
  readonly clock: Clock;
  name(): string;
  newNonce(): string;
  batchBytes(): number;
}

/** What this member says about itself when it registers. */
export interface Registration {
  readonly timeoutMs: number;
  readonly retentionMs: number;
  readonly machines: Declared;
  readonly capacity?: Capacity;
}

/** This channel's side of its session: registers it, keeps it alive, holds its lease, and registers anew after its end. */
export class ClientSession {
  /** Whether the log has opened a session for this channel. All entries before that registration are a replay. */
  hasJoined = false;
  /** Set while a session is open. */
  commands: Commands | undefined;
  readonly lease: Lease;
  /** Created on first use, because the nonce includes this member's address, which is not known at construction. */
  #nonce: string | undefined;
  /** The present leader has not been sent our registration, or the end of our session. */
  #mustPropose = true;
  /** Set once the channel is closing. */
  #closing: { readonly endEntry: Proposal | undefined } | undefined;
  /** The lease's `suspendedMs` at the last tick. */
  #suspendedMs = 0;
  #periodicKeepAliveAt = 0;

  constructor(
    private readonly owner: SessionOwner,
    private readonly leader: Pick<LeaderRoute, 'keepAlive' | 'propose'>,
    private readonly registration: Registration,
    private readonly leaseChanged: () => void,
  ) {
    this.lease = new Lease(owner.clock, registration.timeoutMs);
  }

  get id(): number | undefined {
    return this.commands?.session;
  }

  /** How this channel recognises its registration in the log. */
  get nonce(): string {
    return (this.#nonce ??= this.owner.newNonce());
  }

  get isClosing(): boolean {
    return this.#closing !== undefined;
  }

  /**
   * Proposes the registration or, while closing, the end of the session. Does nothing if the leader has been sent that
   * entry.
   */
  propose(): void {
    const entry = this.#closing ? this.#closing.endEntry : this.commands ? undefined : this.#registerEntry();
    if (entry && this.#mustPropose) this.#mustPropose = !this.leader.propose(entry);
  }

  /** Prepares to send everything again, because the leader may not have received it. */
  sendAgain(): void {
    this.#mustPropose = true;
    this.commands?.offerAgain();
    this.keepAlive();
  }

  keepAlive(): void {
    this.leader.keepAlive(this.nonce, this.lease.now());
  }

  /** Call this at each tick. It reads the clock and does not count ticks, because a busy event loop gives few ticks. */
  keepAliveIfDue(): void {
    const now = this.owner.clock.now();
    if (now - this.#periodicKeepAliveAt <= this.registration.timeoutMs / KEEPALIVES_PER_TIMEOUT - TICK_MS / 2)
      return;
    this.#periodicKeepAliveAt = now;
    this.keepAlive();
  }

  onRenewed(nonce: string, sentAt: number, index: number): void {
    if (nonce === this.nonce) this.lease.offer(sentAt, index);
  }

  /** Takes the leader's latest renewal, if this member has applied enough of the log for it. */
  extendLease(applied: number): void {
    if (this.commands && this.lease.accept(applied)) this.leaseChanged();
  }

  /** Tells the lease's holders when the host has been suspended. The lease has run on, while their timers stood still. */
  detectSuspend(): void {
    const { suspendedMs } = this.lease;
    if (suspendedMs === this.#suspendedMs) return;
    this.#suspendedMs = suspendedMs;
    this.keepAlive();
    this.leaseChanged();
  }

  began(id: number): void {
    this.hasJoined = true;
    this.commands = new Commands(id, this.owner.batchBytes());
    this.leaseChanged();
    this.keepAlive();
  }

  ended(): void {
    this.commands = undefined;
    this.lease.end();
    this.leaseChanged();
    this.#nonce = undefined;
    this.#mustPropose = true;
  }

  /** No new session is opened from now on. */
  close(endsSession: boolean): void {
    const session = endsSession ? this.id : undefined;
    this.#closing = { endEntry: session === undefined ? undefined : proposalOf({ type: 'end', session }) };
  }

  #registerEntry(): Proposal {
    const { timeoutMs, retentionMs, machines, capacity } = this.registration;
    const settings = { nonce: this.nonce, member: this.owner.name(), timeoutMs, retentionMs };
    return registrationOf({ settings, machines }, capacity);
  }
}
