import type { Interruption, Waiter } from '../../util/waits.js';
import { QuorateError } from '../../core/errors.js';
import type { Member } from '../../core/member.js';

/** One member's part in a call, in the shape that `Promise.allSettled` gives. */
export type Reply<T> = { readonly member: Member } & (
  | { readonly status: 'fulfilled'; readonly value: T }
  | { readonly status: 'rejected'; readonly reason: QuorateError }
);

/** How many members must succeed for a `callMany` to end. */
export type Until = 'first' | 'majority' | 'all';

/** `TOO_FEW_REPLIES`, with what the members did say. */
export class TooFewRepliesError extends QuorateError {
  /** @internal */
  constructor(
    message: string,
    /** The replies that had come. */
    readonly replies: readonly Reply<unknown>[],
  ) {
    super('TOO_FEW_REPLIES', message);
  }
}

/** Collects the replies to one call, until enough have come or too few can. */
export class GroupCall implements Waiter {
  registration: Waiter['registration'];
  /** The memory that it counts for. Owned by `RpcClient`. */
  cost = 0;
  /** The members that have yet to reply, by id. */
  readonly awaited: Map<string, Member>;
  readonly #replies = new Map<string, Reply<unknown>>();
  readonly #needed: number;
  #successes = 0;

  constructor(
    readonly method: string,
    private readonly targets: readonly Member[],
    private readonly until: Until,
    readonly decode: (bytes: Buffer) => unknown,
    /** Called once. */
    private readonly end: (outcome: Reply<unknown>[] | Error) => void,
  ) {
    this.awaited = new Map(targets.map((member) => [member.id, member]));
    this.#needed = until === 'first' ? 1 : Math.floor(this.awaited.size / 2) + 1;
  }

  add(reply: Reply<unknown>): void {
    if (!this.awaited.delete(reply.member.id)) return;
    this.#replies.set(reply.member.id, reply);
    if (reply.status === 'fulfilled') this.#successes++;
    this.check();
  }

  fail(member: Member, reason: QuorateError): void {
    this.add({ member, status: 'rejected', reason });
  }

  /** Ends the call if the replies so far decide it. */
  check(): void {
    if (this.until === 'all') {
      if (this.awaited.size === 0)
        this.finish(this.targets.map(({ id }) => this.#replies.get(id) as Reply<unknown>));
    } else if (this.#successes >= this.#needed) {
      this.finish([...this.#replies.values()].filter(({ status }) => status === 'fulfilled'));
    } else if (this.#successes + this.awaited.size < this.#needed) this.finish(this.#tooFew());
  }

  finish(outcome: Reply<unknown>[] | Error): void {
    this.awaited.clear();
    this.end(outcome);
  }

  interrupt(why: Interruption, cause?: unknown): void {
    const mayHaveRun = `${this.method} may have run there, or may yet.`;
    if (why === 'ABORTED')
      return this.finish(new QuorateError('NO_REPLY', `The call was aborted. ${mayHaveRun}`, { cause }));
    for (const member of this.awaited.values()) {
      this.fail(member, new QuorateError('NO_REPLY', `${member.name} did not reply in time. ${mayHaveRun}`));
    }
  }

  #tooFew(): QuorateError {
    const replies = [...this.#replies.values()];
    const reasons = replies.flatMap((reply) =>
      reply.status === 'rejected' ? [`${reply.member.name}: ${reply.reason.message}`] : [],
    );
    const count = `${this.method} must succeed at ${this.#needed} of ${this.targets.length} members, and cannot.`;
    return new TooFewRepliesError([count, ...reasons.slice(0, 3)].join(' '), replies);
  }
}
