import type { Socket } from 'node:net';
import type { Address } from '../../core/address.js';
import { messageOf, QuorateError } from '../../core/errors.js';
import type { MemberRow } from '../../core/member-table.js';

/** The settings of TLS, as both drivers take them. */
export interface SslOptions {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
  readonly rejectUnauthorized: boolean;
  readonly checksName: boolean;
}

/** A row, with the columns as both dialects select them. */
export interface SelectedRow {
  readonly member_id: string;
  readonly member_name: string;
  readonly host: string;
  readonly port: number | string;
  readonly site: string;
  readonly expires_at: string;
  /** 1 or 0. */
  readonly is_expired: number | string;
}

/** The statements on one connection. Each is a transaction of its own, so a member that freezes holds no lock. */
export interface Session {
  /** Resolves once the user is logged in. */
  readonly ready: Promise<unknown>;
  createTable(): Promise<unknown>;
  upsert(row: MemberRow, maxAgeMs: number): Promise<unknown>;
  select(): Promise<SelectedRow[]>;
  deleteIfExpired(id: string): Promise<unknown>;
  delete(id: string): Promise<unknown>;
  /** Logs out, so that the server logs no aborted connection. */
  end(): Promise<unknown>;
}

/** What an error of the driver means. */
export type Failure = 'no table' | 'no tls' | 'login' | 'rights' | 'columns' | 'locked' | 'read only';

export interface Connecting {
  /** It has begun to connect in this tick. */
  readonly socket: Socket;
  readonly server: Address;
  /** Undefined leaves it to the driver. */
  readonly ssl: SslOptions | false | undefined;
  /** The server ends a statement that waits longer, so that none is left waiting when the member has given up. */
  readonly statementMs: number;
}

/** What differs between the databases. */
export interface Dialect {
  connect(connecting: Connecting): Session;
  socketPathOf(server: Address): string;
  classify(error: unknown): Failure | undefined;
}

export const missingDriver =
  (name: string) =>
  (cause: unknown): never => {
    const [problem = ''] = messageOf(cause).split('\n');
    throw new QuorateError(
      'BAD_OPTION',
      `SQL_PING needs the package ${name} for this database, and cannot load it (${problem}). ` +
        `Run "npm install ${name}". If this program is a bundle, build it again after that.`,
      { cause },
    );
  };
