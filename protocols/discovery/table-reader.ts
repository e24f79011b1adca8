import { isIP } from 'node:net';
import { messageOf } from '../../lib/core/errors.js';
import type { StackBase } from '../../lib/core/layer.js';
import type { ListedRow, MemberRow, MemberTable } from '../../lib/core/member-table.js';
import { RemoteList, type Reading } from './remote-list.js';

/** A listing answers searches for this long. */
const FRESH_MS = 250;
/** The time between a failed round and the next. It does not grow, since others judge a member by its row. */
const RETRY_MS = 1000;

/** What a round has read. */
export interface Listing {
  readonly rows: readonly ListedRow[];
  /** For how long every round has succeeded. Before that, other members may have been unable to renew their rows. */
  readonly contactMs: number;
  /** Whether any round has failed before that time. */
  readonly followsFailure: boolean;
}

export interface RoundHandler {
  /** Sees each listing before any search does. Gives the ids of the expired rows that the next round is to delete. */
  listed(listing: Listing): readonly string[];
  failed(error: unknown): void;
}

const isUsable = ({ address: { host, port } }: ListedRow): boolean =>
  isIP(host) !== 0 && port > 0 && port < 2 ** 16;

/**
 * Runs rounds on the table, one at a time. A round publishes this member's row and only then reads. So of two members
 * that start together, at least one reads the other's row.
 */
export class TableReader {
  readonly #list: RemoteList<Listing>;
  #dead: readonly string[] = [];
  #contact: { readonly since: number; lastAt: number } | undefined;
  #hasFailed = false;

  constructor(
    private readonly stack: Pick<StackBase, 'env' | 'whenDone'>,
    private readonly table: MemberTable,
    private readonly row: MemberRow,
    private readonly maxAgeMs: number,
    private readonly handler: RoundHandler,
  ) {
    this.#list = new RemoteList(stack.env, (done) => this.#round(done), RETRY_MS);
  }

  read(done: (reading: Reading<Listing>) => void): void {
    this.#list.read(FRESH_MS, done);
  }

  /** Begins a round, unless one is under way or has just failed. */
  renew(): void {
    this.#list.read(0, () => undefined);
  }

  #round(done: (reading: Reading<Listing>) => void): void {
    const { stack, table } = this;
    const published = table.publish(this.row, this.maxAgeMs);
    const swept = this.#dead.reduce((earlier, id) => earlier.then(() => table.removeExpired(id)), published);
    this.#dead = [];
    stack.whenDone(
      swept.then(() => table.list()),
      (rows) => {
        const list = this.#listingOf(rows.filter(isUsable));
        this.#dead = this.handler.listed(list);
        done({ list });
      },
      (error) => {
        this.#contact = undefined;
        this.#hasFailed = true;
        this.handler.failed(error);
        done({ failure: messageOf(error) });
        stack.env.clock.after(RETRY_MS, () => this.renew());
      },
    );
  }

  #listingOf(rows: readonly ListedRow[]): Listing {
    const now = this.stack.env.clock.now();
    // This process has stood still, and the database may have too.
    if (this.#contact && now - this.#contact.lastAt > this.maxAgeMs) this.#contact = undefined;
    const contact = (this.#contact ??= { since: now, lastAt: now });
    contact.lastAt = now;
    return { rows, contactMs: now - contact.since, followsFailure: this.#hasFailed };
  }
}
