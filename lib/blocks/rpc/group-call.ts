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
  /** In the order of their arrival. */
  readonly #replies: Reply<unknown>[] = [];
  /** In the order of the targets. */
  readonly #repliesByPlace: (Reply<unknown> | undefined)[];
  #hasEnded = false;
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
    this.#repliesByPlace = new Array<undefined>(targets.length);
    this.#needed = until === 'first' ? 1 : Math.floor(targets.length / 2) + 1;
  }

  /** The members that have yet to reply. */
  get awaited(): Member[] {
    return this.targets.filter((_, place) => !this.#repliesByPlace[place]);
  }

  /** The target with that member's id, if it has yet to reply. */
  awaitedAs(member: Member): Member | undefined {
    const place = this.#openPlaceOf(member);
    return place < 0 ? undefined : this.targets[place];
  }

  add(reply: Reply<unknown>): void {
    const place = this.#openPlaceOf(reply.member);
    if (place < 0) return;
    this.#repliesByPlace[place] = reply;
    this.#replies.push(reply);
    if (reply.status === 'fulfilled') this.#successes++;
    this.check();
  }

  fail(member: Member, reason: QuorateError): void {
    this.add({ member, status: 'rejected', reason });
  }

  /** Ends the call if the replies so far decide it. */
  check(): void {
    const awaited = this.targets.length - this.#replies.length;
    if (this.until === 'all') {
      if (awaited === 0) this.finish(this.#repliesByPlace as Reply<unknown>[]);
    } else if (this.#successes >= this.#needed) {
      this.finish(this.#replies.filter(({ status }) => status === 'fulfilled'));
    } else if (this.#successes + awaited < this.#needed) this.finish(this.#tooFew());
  }

  finish(outcome: Reply<unknown>[] | Error): void {
    this.#hasEnded = true;
    this.end(outcome);
  }

  interrupt(why: Interruption, cause?: unknown): void {
    const mayHaveRun = `${this.method} may have run there, or may yet.`;
    if (why === 'ABORTED')
      return this.finish(new QuorateError('NO_REPLY', `The call was aborted. ${mayHaveRun}`, { cause }));
    for (const member of this.awaited) {
      this.fail(member, new QuorateError('NO_REPLY', `${member.name} did not reply in time. ${mayHaveRun}`));
    }
  }

  #openPlaceOf({ id }: Member): number {
    const place = this.#hasEnded ? -1 : this.targets.findIndex((target) => target.id === id);
    return place < 0 || this.#repliesByPlace[place] ? -1 : place;
  }

  #tooFew(): QuorateError {
    const replies = this.#replies;
    const reasons = replies.flatMap((reply) =>
      reply.status === 'rejected' ? [`${reply.member.name}: ${reply.reason.message}`] : [],
    );
    const count = `${this.method} must succeed at ${this.#needed} of ${this.targets.length} members, and cannot.`;
    return new TooFewRepliesError([count, ...reasons.slice(0, 3)].join(' '), replies);
  }
}
