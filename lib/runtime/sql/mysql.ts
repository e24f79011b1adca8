import type { MemberTableOptions } from '../../core/member-table.js';
import { codeOf } from '../../core/system-errors.js';
import { missingDriver, type Dialect, type Failure, type SelectedRow } from './dialect.js';
import drivers from './drivers.cjs';

const FAILURES: Readonly<Record<string, Failure>> = {
  ER_NO_SUCH_TABLE: 'no table',
  HANDSHAKE_NO_SSL_SUPPORT: 'no tls',
  ER_ACCESS_DENIED_ERROR: 'login',
  ER_ACCESS_DENIED_NO_PASSWORD_ERROR: 'login',
  ER_DBACCESS_DENIED_ERROR: 'login',
  ER_BAD_DB_ERROR: 'login',
  ER_TABLEACCESS_DENIED_ERROR: 'rights',
  ER_COLUMNACCESS_DENIED_ERROR: 'rights',
  ER_BAD_FIELD_ERROR: 'columns',
  ER_LOCK_WAIT_TIMEOUT: 'locked',
  ER_OPTION_PREVENTS_STATEMENT: 'read only',
};

/** Unlike NOW, it does not depend on the time zone of the session or the server. */
const NOW = 'UTC_TIMESTAMP(3)';

export function mysql({ url, table: name, cluster }: MemberTableOptions): Dialect {
  const { createConnection, escapeId } = drivers.mysql2(missingDriver('mysql2'));
  const table = escapeId(name);
  const ofCluster = `FROM ${table} WHERE cluster_name = ?`;

  return {
    socketPathOf: ({ host }) => host,
    classify: (error) => FAILURES[codeOf(error)],

    connect({ socket, server, ssl, statementMs }) {
      const connection = createConnection({
        ...server,
        database: url.database,
        user: url.user ?? '',
        password: url.password?.reveal() ?? '',
        ...(ssl && { ssl: { ...ssl, verifyIdentity: ssl.checksName } }),
        // For an IP address the driver gives TLS no host. Node then checks the socket's `_host`, or else "localhost".
        stream: Object.assign(socket, { _host: server.host }),
        connectTimeout: 0,
        // Every column is read as text, the binary ones too.
        typeCast: (field) => field.string('utf8'),
      });
      connection.on('error', () => socket.destroy());

      // Text is passed as bytes, which the driver writes in hexadecimal. That means the same in every sql_mode.
      async function run(statement: string, ...values: (string | number)[]): Promise<SelectedRow[]> {
        const literals = values.map((value) => (typeof value === 'string' ? Buffer.from(value) : value));
        const [rows] = await connection.promise().query(statement, literals);
        return rows as SelectedRow[];
      }

      const seconds = Math.max(1, Math.floor(statementMs / 1000));
      return {
        ready: run(
          'SET autocommit = 1, lock_wait_timeout = ?, innodb_lock_wait_timeout = ?',
          seconds,
          seconds,
        ),
        // A collation would take names that differ in case, or in trailing spaces, for the same.
        createTable: () =>
          run(`CREATE TABLE IF NOT EXISTS ${table} (
            cluster_name varbinary(255) NOT NULL, member_id varchar(32) NOT NULL, member_name varbinary(255) NOT NULL,
            host varchar(64) NOT NULL, port integer NOT NULL, site varchar(32) NOT NULL,
            expires_at datetime(3) NOT NULL, PRIMARY KEY (cluster_name, member_id))`),
        upsert({ id, name, address, site }, maxAgeMs) {
          const expiry = `${NOW} + INTERVAL ${maxAgeMs * 1000} MICROSECOND`;
          return run(
            `INSERT INTO ${table} (cluster_name, member_id, member_name, host, port, site, expires_at)
              VALUES (?, ?, ?, ?, ?, ?, ${expiry}) ON DUPLICATE KEY UPDATE expires_at = ${expiry}`,
            ...[cluster, id, name, address.host, address.port, site],
          );
        },
        select: () =>
          run(
            `SELECT member_id, member_name, host, port, site, expires_at, expires_at < ${NOW} AS is_expired ${ofCluster}`,
            cluster,
          ),
        deleteIfExpired: (id) =>
          run(`DELETE ${ofCluster} AND member_id = ? AND expires_at < ${NOW}`, cluster, id),
        delete: (id) => run(`DELETE ${ofCluster} AND member_id = ?`, cluster, id),
        end: () => connection.promise().end(),
      };
    },
  };
}
