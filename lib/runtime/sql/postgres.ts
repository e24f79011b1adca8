import { messageOf } from '../../core/errors.js';
import type { MemberTableOptions } from '../../core/member-table.js';
import { codeOf } from '../../core/system-errors.js';
import { missingDriver, type Dialect, type Failure, type SelectedRow } from './dialect.js';
import drivers from './drivers.cjs';

/** By SQLSTATE. */
const FAILURES: Readonly<Record<string, Failure>> = {
  '42P01': 'no table',
  '25006': 'read only',
  '28000': 'login',
  '28P01': 'login',
  '3D000': 'login',
  '3F000': 'login',
  '42501': 'rights',
  '42703': 'columns',
  '57014': 'locked',
};

export function postgres({ url, table: name, cluster }: MemberTableOptions): Dialect {
  const { Client, escapeIdentifier, escapeLiteral } = drivers.pg(missingDriver('pg'));
  // PostgreSQL's text cannot hold a NUL. Should two clusters' names become one, their handshakes still differ.
  const text = (value: string): string => escapeLiteral(value.replaceAll('\0', '\uFFFD'));
  const path = name.includes('.') || url.schema === undefined ? name.split('.') : [url.schema, name];
  const table = path.map((part) => escapeIdentifier(part)).join('.');
  const ofCluster = `FROM ${table} WHERE cluster_name = ${text(cluster)}`;

  return {
    socketPathOf: ({ host, port }) => `${host}/.s.PGSQL.${port}`,

    classify(error) {
      if (messageOf(error).includes('does not support SSL')) return 'no tls';
      return messageOf(error).includes('client password must be') ? 'login' : FAILURES[codeOf(error)];
    },

    connect({ socket, server, ssl, statementMs }) {
      const client = new Client({
        ...server,
        database: url.database,
        user: url.user,
        password: url.password?.reveal(),
        options: url.options,
        fallback_application_name: 'quorate',
        ssl: ssl && { ...ssl, ...(ssl.checksName ? {} : { checkServerIdentity: () => undefined }) },
        // The driver would dial it a second time.
        stream: () => Object.assign(socket, { connect: () => socket }),
        // The application may have changed how the driver reads each type.
        types: { getTypeParser: () => (value: string) => value },
      });
      client.on('error', () => socket.destroy());

      // Two statements in one query are one transaction, so the timeout does not outlive it on a connection that a
      // pooler shares. Such a query takes no parameters.
      async function run(statement: string): Promise<SelectedRow[]> {
        const results = await client.query(`SET LOCAL statement_timeout = ${statementMs}; ${statement}`);
        return (results as unknown as [unknown, { rows: SelectedRow[] }])[1].rows;
      }

      return {
        ready: client.connect(),
        createTable: () =>
          run(`CREATE TABLE IF NOT EXISTS ${table} (
            cluster_name text NOT NULL, member_id text NOT NULL, member_name text NOT NULL,
            host text NOT NULL, port integer NOT NULL, site text NOT NULL, expires_at timestamptz NOT NULL,
            PRIMARY KEY (cluster_name, member_id))`),
        upsert: ({ id, name, address, site }, maxAgeMs) =>
          run(`INSERT INTO ${table} (cluster_name, member_id, member_name, host, site, port, expires_at)
            VALUES (${[cluster, id, name, address.host, site].map(text).join()}, ${address.port},
              now() + interval '${maxAgeMs} milliseconds')
            ON CONFLICT (cluster_name, member_id) DO UPDATE SET expires_at = excluded.expires_at`),
        select: () =>
          run(`SELECT member_id, member_name, host, port, site, expires_at,
            (expires_at < now())::integer AS is_expired ${ofCluster}`),
        deleteIfExpired: (id) =>
          run(`DELETE ${ofCluster} AND member_id = ${text(id)} AND expires_at < now()`),
        delete: (id) => run(`DELETE ${ofCluster} AND member_id = ${text(id)}`),
        end: () => client.end(),
      };
    },
  };
}
