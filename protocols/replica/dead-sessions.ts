import { ownerOf } from '../../lib/core/incarnation.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import { labels } from '../../lib/wire/scope.js';
import type { LeaderRoute } from './client/leader-route.js';
import type { ReplicaHeader } from './common/messages.js';
import type { Session, Sessions } from './state/sessions.js';

/**
 * Ends a session as soon as its member is certainly dead. Any member on the same host as the dead member may find the
 * proof.
 */
export class DeadSessions {
  /** The nonces of the sessions whose members have closed, and may still be working under a lock. */
  readonly #kept = new Set<string>();
  /** The nonces of the sessions that this member has found dead. The leader is told again until the sessions have ended. */
  readonly #dead = new Set<string>();

  constructor(
    private readonly stack: Stack<ReplicaHeader>,
    private readonly leader: Pick<LeaderRoute, 'local' | 'sendUrgently'>,
    private readonly sessions: () => Sessions,
  ) {}

  onDisconnected({ id }: Member): void {
    for (const session of this.sessions().ofMembers)
      if (ownerOf(session.settings.nonce)?.id === id) this.#probe(session);
  }

  onKeepSession(nonce: string): void {
    this.#kept.add(nonce);
  }

  onDead(nonce: string): void {
    const session = this.sessions().withNonce(nonce);
    if (session && !this.#kept.has(nonce)) this.leader.local?.sessions.end(session);
  }

  /**
   * Tells all peers that this member is closing without ending its session. The `work` label tells only peers on the
   * same host.
   */
  announceKept(session: number | undefined): void {
    const { stack } = this;
    const nonce = this.sessions().get(session ?? 0)?.settings.nonce;
    if (nonce === undefined) return;
    for (const peer of stack.service('link').peers())
      stack.send(peer, 'urgent', { type: 'keepSession', nonce });
  }

  tick(): void {
    const sessions = this.sessions();
    for (const nonces of [this.#kept, this.#dead])
      for (const nonce of nonces) if (!sessions.withNonce(nonce)) nonces.delete(nonce);
    for (const session of this.leader.local?.sessions.overdue() ?? []) this.#probe(session);
    this.#report();
  }

  #report(): void {
    for (const nonce of this.#dead) this.leader.sendUrgently({ type: 'dead', nonce });
  }

  #probe({ settings: { nonce } }: Session): void {
    const owner = ownerOf(nonce);
    if (!owner || this.#dead.has(nonce) || this.#kept.has(nonce)) return;
    const { stack } = this;
    stack.service('transport').deathProbe?.confirmDeath(owner, () =>
      // A member that has closed looks dead. Its process holds this label while work under a lock goes on.
      stack.env.network.findLabel(labels.work(owner.id), (isHeld) => {
        (isHeld ? this.#kept : this.#dead).add(nonce);
        this.#report();
      }),
    );
  }
}
