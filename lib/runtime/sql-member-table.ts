import type { Address } from '../core/address.js';
import { describeDatabase } from '../core/database-url.js';
import { messageOf, QuorateError } from '../core/errors.js';
import type { ListedRow, MemberRow, MemberTable, MemberTableOptions } from '../core/member-table.js';
import { codeOf } from '../core/system-errors.js';
import { clearTimeout, performance, setImmediate, setTimeout } from '../util/real-time.js';
import { DatabaseConnection } from './database-connection.js';
import type { Dialect, Failure, Session } from './sql/dialect.js';
import { mysql } from './sql/mysql.js';
import { postgres } from './sql/postgres.js';

/** The timeout doubles each time that it runs out, up to this many times the configured one. */
const MOST_TIMEOUTS = 4;
/** The server's own limit, as a share of the timeout. Its error comes first, and says more. */
const STATEMENT_SHARE = 0.8;
/** How long `close` waits for the row to be deleted. A row that stays behind expires. */
const WITHDRAWAL_MS = 250;

const CURES: Readonly<Record<Failure, string>> = {
  login: "Correct the user, the password or the database's name.",
  rights: 'The user needs SELECT, INSERT, UPDATE and DELETE on the table, and CREATE if it does not exist.',
  columns: 'A table of that name has other columns. Set SQL_PING.table to another name.',
  'no table': 'It was dropped just after it was made.',
  'no tls': 'Turn on TLS at the server, or change sslmode in the URL.',
  locked: 'The server is overloaded, or another session holds a lock on the table.',
  'read only': 'Unless a failover is under way, give the URL of the primary server, not of a replica.',
};
const REFUSALS: readonly (Failure | undefined)[] = ['login', 'rights', 'columns'];

function causeOf(error: unknown): string {
  if (error instanceof AggregateError) return error.errors.map(messageOf).join(', ');
  return codeOf(error) === 'ENOTFOUND'
    ? 'its host name does not resolve'
    : messageOf(error).replace(/\.$/, '');
}

/** Rejects with `late()` if `work` has not settled in time. */
async function within<T>(timeoutMs: number, work: Promise<T>, late: () => Error, signal?: AbortSignal) {
  let timer: NodeJS.Timeout | undefined;
  let stop = (): void => undefined;
  const limit = new Promise<never>((_, reject) => {
    stop = () => reject(late());
    // After a stall of the process, timers fire before the answer that has arrived meanwhile is read.
    timer = setTimeout(() => setImmediate(stop), timeoutMs);
    signal?.addEventListener('abort', stop);
  });
  try {
    return await Promise.race([work, limit]);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', stop);
  }
}

class NoAnswer extends Error {}

/** The table in a real database, over one connection. After any failure, the next call makes a new connection. */
export class SqlMemberTable implements MemberTable {
  readonly #dialect: Dialect;
  #connection: DatabaseConnection | undefined;
  #failures = 0;
  #timeoutMs: number;
  #publishedId: string | undefined;
  #isClosing = false;
  readonly #closed = new AbortController();
  /** Settles when the latest call has. */
  #idle: Promise<unknown> = Promise.resolve();

  /** Throws if the driver is not installed. It does not connect yet. */
  constructor(private readonly options: MemberTableOptions) {
    this.#dialect = { postgres, mysql }[options.url.kind](options);
    this.#timeoutMs = options.timeoutMs;
  }

  publish(row: MemberRow, maxAgeMs: number): Promise<void> {
    return this.#call(async (session) => {
      this.#publishedId = row.id;
      try {
        await session.upsert(row, maxAgeMs);
      } catch (error) {
        // Only then, since a user may have rights on the table and none to create one.
        if (this.#dialect.classify(error) !== 'no table') throw error;
        // Creating fails if another member does it at the same moment, so that counts only if there is still no table.
        const [created] = await Promise.allSettled([session.createTable()]);
        await session.upsert(row, maxAgeMs).catch((again: unknown) => {
          const isMissing = this.#dialect.classify(again) === 'no table';
          throw isMissing && created.status === 'rejected' ? created.reason : again;
        });
      }
    });
  }

  async list(): Promise<ListedRow[]> {
    return (await this.#call((session) => session.select())).map((row) => ({
      id: row.member_id,
      name: row.member_name,
      address: { host: row.host, port: Number(row.port) },
      site: row.site,
      expiresAt: row.expires_at,
      isExpired: Number(row.is_expired) === 1,
    }));
  }

  async removeExpired(id: string): Promise<void> {
    await this.#call((session) => session.deleteIfExpired(id));
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    const withdraw = async (): Promise<void> => {
      await this.#idle;
      if (this.#publishedId !== undefined) await this.#connection?.session.delete(this.#publishedId);
      await this.#connection?.session.end();
    };
    await Promise.allSettled([within(WITHDRAWAL_MS, withdraw(), () => new NoAnswer())]);
    this.#closed.abort();
    this.#connection?.destroy();
  }

  #call<T>(statements: (session: Session) => Promise<T>): Promise<T> {
    if (this.#isClosing) return Promise.reject(new QuorateError('CLOSED', 'The member is closed.'));
    const late = (): Error => new NoAnswer(`it has not answered in ${this.#timeoutMs} ms`);
    const result = within(this.#timeoutMs, this.#session().then(statements), late, this.#closed.signal).catch(
      (error: unknown) => this.#fail(error),
    );
    this.#idle = Promise.allSettled([result]);
    return result;
  }

  async #session(): Promise<Session> {
    if (this.#connection?.isClosed === false) return this.#connection.session;
    const { url, timeoutMs } = this.options;
    const beganAt = performance.now();
    const session = await this.#connect(url).catch((error: unknown) => {
      const mayBePlain = url.sslMode === 'prefer' && this.#dialect.classify(error) === 'no tls';
      if (!mayBePlain || this.#isClosing) throw error;
      return this.#connect({ ...url, sslMode: 'disable' });
    });
    if (performance.now() - beganAt < timeoutMs / 2) this.#timeoutMs = timeoutMs;
    return session;
  }

  async #connect(url: MemberTableOptions['url']): Promise<Session> {
    this.#connection?.destroy();
    // A server that is down, or is a standby, gives way to the next.
    const server = url.servers[this.#failures % url.servers.length] as Address;
    const statementMs = Math.ceil(this.#timeoutMs * STATEMENT_SHARE);
    const { session } = (this.#connection = new DatabaseConnection(this.#dialect, url, server, statementMs));
    await session.ready;
    return session;
  }

  /** The driver's error is not passed on as the cause, since nothing says what its fields hold. */
  #fail(error: unknown): never {
    const { url, table, timeoutMs } = this.options;
    this.#connection?.destroy();
    this.#connection = undefined;
    this.#failures++;
    if (error instanceof NoAnswer) this.#timeoutMs = Math.min(2 * this.#timeoutMs, MOST_TIMEOUTS * timeoutMs);
    const failure = this.#dialect.classify(error);
    const isTls = /cert|ssl|tls/i.test(codeOf(error) + messageOf(error));
    const usual = isTls
      ? "Check sslmode in the URL. Give the server's authority as sslrootcert, or trust any server with sslmode=no-verify."
      : 'Check the URL, and that the database runs.';
    const message = `Cannot use the table ${table} in ${describeDatabase(url)}: ${causeOf(error)}. ${failure ? CURES[failure] : usual}`;
    throw REFUSALS.includes(failure) ? new QuorateError('BAD_OPTION', message) : new Error(message);
  }
}
