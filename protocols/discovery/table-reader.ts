import { isIP } from 'node:net';
import { messageOf } from '../../lib/core/errors.js';
import type { StackBase } from '../../lib/core/layer.js';
import type { ListedRow, MemberRow, MemberTable } from '../../lib/core/member-table.js';

/** A listing answers searches for this long, or for as long as its round took. */
const FRESH_MS = 250;
/** The time between a failed round and the next. */
const RETRY_MS = 1000;

/** What a round has read. */
export interface Listing {
  readonly rows: readonly ListedRow[];
  /** For how long every round has succeeded. Before that, other members may have been unable to renew their rows. */
  readonly contactMs: number;
  /** Whether that time began with the end of a failure, as opposed to this member's start. */
  readonly followsFailure: boolean;
}

/** A round's listing, or why there is none. */
export type Outcome = Listing | string;

export interface RoundHandler {
  /** Sees each listing before any search does. Gives the ids of the expired rows to delete. */
  listed(listing: Listing): readonly string[];
  failed(error: unknown): void;
}

const isUsable = ({ address: { host, port } }: ListedRow): boolean =>
  isIP(host) !== 0 && port > 0 && port < 2 ** 16;

/**
 * Runs rounds on the table, one at a time however many searches wait. A round publishes this member's row and only
 * then reads. So of two members that start together, at least one reads the other's row.
 */
export class TableReader {
  #isBusy = false;
  #waiting: ((outcome: Outcome) => void)[] = [];
  #latest: { readonly outcome: Outcome; readonly staleAt: number } | undefined;
  #contact: { readonly since: number; lastAt: number } | undefined;
  #hasFailed = false;

  constructor(
    private readonly stack: Pick<StackBase, 'env' | 'whenDone'>,
    private readonly table: MemberTable,
    private readonly row: MemberRow,
    private readonly maxAgeMs: number,
    private readonly handler: RoundHandler,
  ) {}

  read(done: (outcome: Outcome) => void): void {
    if (this.#latest && this.#now < this.#latest.staleAt) return done(this.#latest.outcome);
    this.#waiting.push(done);
    this.renew();
  }

  /** Begins a round, unless one is under way or has just ended. */
  renew(): void {
    const { stack, table } = this;
    const beganAt = this.#now;
    if (this.#isBusy || (typeof this.#latest?.outcome === 'string' && beganAt < this.#latest.staleAt)) return;
    this.#isBusy = true;
    const rows = table.publish(this.row, this.maxAgeMs).then(() => table.list());
    stack.whenDone(
      rows,
      (all) => this.#onListed(all.filter(isUsable), beganAt),
      (error) => this.#onFailed(error),
    );
  }

  get #now(): number {
    return this.stack.env.clock.now();
  }

  #onListed(rows: readonly ListedRow[], beganAt: number): void {
    const now = this.#now;
    // This process has stood still, and the database may have too.
    if (this.#contact && now - this.#contact.lastAt > this.maxAgeMs) this.#contact = undefined;
    const contact = (this.#contact ??= { since: now, lastAt: now });
    contact.lastAt = now;
    const listing = { rows, contactMs: now - contact.since, followsFailure: this.#hasFailed };
    const expired = this.handler.listed(listing);
    this.#answer(listing, Math.max(FRESH_MS, now - beganAt));
    this.#remove(expired);
  }

  #remove([id, ...others]: readonly string[]): void {
    if (id !== undefined)
      return this.stack.whenDone(
        this.table.removeExpired(id),
        () => this.#remove(others),
        (error) => this.#onFailed(error),
      );
    this.#isBusy = false;
    if (this.#waiting.length > 0) this.renew();
  }

  #onFailed(error: unknown): void {
    this.#isBusy = false;
    this.#contact = undefined;
    this.#hasFailed = true;
    this.handler.failed(error);
    this.#answer(messageOf(error), RETRY_MS);
    const failure = this.#latest;
    this.stack.env.clock.after(RETRY_MS, () => {
      if (this.#latest !== failure) return;
      this.#latest = undefined;
      this.renew();
    });
  }

  #answer(outcome: Outcome, freshMs: number): void {
    this.#latest = { outcome, staleAt: this.#now + freshMs };
    for (const done of this.#waiting.splice(0)) done(outcome);
  }
}
