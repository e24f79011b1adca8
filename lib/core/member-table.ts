import type { Address } from './address.js';
import type { DatabaseUrl } from './database-url.js';

/** Which rows of which table a member uses. */
export interface MemberTableOptions {
  /** The database. */
  readonly url: DatabaseUrl;
  /** The table's name, perhaps after a schema's and a dot. */
  readonly table: string;
  /** Rows of other clusters are neither read nor changed. */
  readonly cluster: string;
  /** How long a call waits for the database, at first. */
  readonly timeoutMs: number;
}

/** What a member publishes of itself. */
export interface MemberRow {
  /** The member's id. */
  readonly id: string;
  /** The member's name. */
  readonly name: string;
  /** Where others dial it. */
  readonly address: Address;
  /** The same for all members that share a loopback interface. */
  readonly site: string;
}

/** A row as it is read back. */
export interface ListedRow extends MemberRow {
  /** When the row expires, as text that is good only for telling whether it has been renewed. */
  readonly expiresAt: string;
  /** Whether that time has passed on the database's clock. */
  readonly isExpired: boolean;
}

/**
 * One member's connection to the table of SQL_PING. Make one call at a time, except for `close`. Each settles within a
 * bounded time, and an error's message is whole sentences with the cause, the cure and no password. Its code is
 * `BAD_OPTION` if the database refuses the login or the table, so that waiting is no cure.
 */
export interface MemberTable {
  /** Writes or replaces the member's row in one step, and makes the table if there is none. */
  publish(row: MemberRow, maxAgeMs: number): Promise<void>;
  /** The cluster's rows, the expired ones included. */
  list(): Promise<ListedRow[]>;
  /** Deletes a member's row, unless it has been renewed. */
  removeExpired(id: string): Promise<void>;
  /** Deletes the published row if the database answers at once, and disconnects. It never rejects. */
  close(): Promise<void>;
}
