import { describeDatabase } from '../core/database-url.js';
import type { MemberRow, MemberTable, MemberTableOptions } from '../core/member-table.js';
import type { SimulatedProcess } from './process.js';
import type { Wires } from './wires.js';

/** The name by which `partition` and `cut` know the database's host. */
const HOST = 'database';

/** A row of SQL_PING in the simulated database. */
export interface SimulatedRow extends MemberRow {
  /** The database and the table that hold it. */
  readonly table: string;
  /** The member's cluster. */
  readonly cluster: string;
  /** In virtual milliseconds since the start. */
  readonly expiresAt: number;
}

/** The database that SQL_PING reaches, whatever its URL. */
export interface SimulatedDatabase {
  /** If it is `down`, every call fails at once. If it is `hung`, calls time out, unless it comes up before that. */
  state: 'up' | 'down' | 'hung';
  /** The rows of all tables. Replace the array to lose rows or to plant some. */
  rows: SimulatedRow[];
  /** How many statements members have sent. */
  readonly statements: number;
}

const HUNG_CHECK_MS = 100;

export class DatabaseServer implements SimulatedDatabase {
  state: SimulatedDatabase['state'] = 'up';
  rows: SimulatedRow[] = [];
  statements = 0;

  constructor(private readonly wires: Wires) {}

  connect(
    process: SimulatedProcess,
    { url, table: name, cluster, timeoutMs }: MemberTableOptions,
  ): MemberTable {
    const { wires } = this;
    const { scheduler } = wires;
    const table = `${url.database}.${name}`;
    let isClosed = false;
    let publishedId: string | undefined;

    const isReachable = (): boolean => !wires.isCut(process.name, HOST) && !wires.isCut(HOST, process.name);
    const isOurs = (row: SimulatedRow): boolean => row.table === table && row.cluster === cluster;
    const remove = (id: string | undefined, expiredBy = Infinity): void => {
      this.rows = this.rows.filter((row) => !(isOurs(row) && row.id === id && row.expiresAt < expiredBy));
    };

    const call = <T>(statement: () => T): Promise<T> =>
      new Promise((resolve, reject) => {
        this.statements++;
        const deadline = scheduler.now + timeoutMs;
        const reply = (settle: () => void): unknown =>
          scheduler.at(scheduler.now + wires.delay(), () => process.input(settle));
        const fail = (cause: string): unknown =>
          reply(() =>
            reject(new Error(`Cannot use the table ${name} in ${describeDatabase(url)}: ${cause}.`)),
          );
        const attempt = (): unknown => {
          if (isClosed) return;
          if (this.state === 'hung' || !isReachable()) {
            if (scheduler.now >= deadline) return fail(`it has not answered in ${timeoutMs} ms`);
            return scheduler.at(scheduler.now + HUNG_CHECK_MS, attempt);
          }
          if (this.state === 'down') return fail('it refuses the connection');
          const result = statement();
          return reply(() => resolve(result));
        };
        scheduler.at(scheduler.now + wires.delay(), attempt);
      });

    return {
      publish: (row, maxAgeMs) =>
        call(() => {
          remove((publishedId = row.id));
          this.rows.push({ ...row, table, cluster, expiresAt: scheduler.now + maxAgeMs });
        }),
      list: () =>
        call(() =>
          this.rows.filter(isOurs).map((row) => ({
            ...row,
            expiresAt: String(row.expiresAt),
            isExpired: row.expiresAt < scheduler.now,
          })),
        ),
      removeExpired: (id) => call(() => remove(id, scheduler.now)),
      close: () => {
        isClosed = true;
        if (process.alive && this.state === 'up' && isReachable()) remove(publishedId);
        return Promise.resolve();
      },
    };
  }
}
