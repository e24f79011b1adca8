import type { PendingAdminRequest, AdminRequest } from '../../core/services/consensus.js';
import { QuorateError } from '../../core/errors.js';
import type { AdminReply } from '../leader/voter-changes.js';

interface Pending extends PendingAdminRequest {
  request: AdminRequest;
  sent: boolean;
  obstacle: string;
  /** Set once the leader has met the request. The request ends when this member has committed up to this index. */
  metAt?: number;
  ended(denial?: QuorateError): void;
}

/** The current leader's name, and how to send a request to that leader. */
export interface RouteToLeader {
  readonly leader: string;
  send(id: number, request: AdminRequest): void;
}

/** This member's pending admin requests. The leader keeps no record of them, so each is resent until met or denied. */
export class AdminRequests {
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;

  add(request: AdminRequest, ended: (denial?: QuorateError) => void): PendingAdminRequest {
    const id = ++this.#lastId;
    const cancel = (): void => void this.#pending.delete(id);
    const pending: Pending = {
      request,
      sent: false,
      obstacle: 'a leader that a majority follows',
      ended,
      cancel,
    };
    this.#pending.set(id, pending);
    return pending;
  }

  resend(route: RouteToLeader | undefined, committed: number): void {
    for (const [id, pending] of this.#pending) {
      if (pending.metAt !== undefined && pending.metAt <= committed) this.#end(pending);
      if (pending.metAt !== undefined || !route) continue;
      // An empty name stands for the leader at the time of the first send.
      if (pending.request.name === '') pending.request = { ...pending.request, name: route.leader };
      pending.sent = true;
      route.send(id, pending.request);
    }
  }

  onReply(id: number, { kind, reason }: AdminReply, configurationIndex: number, committed: number): void {
    const pending = this.#pending.get(id);
    if (!pending) return;
    if (kind === 'denied') this.#end(pending, new QuorateError('CHANGE_REFUSED', reason));
    else if (kind === 'waiting') pending.obstacle = reason;
    else if (configurationIndex <= committed) this.#end(pending);
    else pending.metAt = configurationIndex;
  }

  #end(pending: Pending, denial?: QuorateError): void {
    pending.cancel();
    pending.ended(denial);
  }
}
