import { createHash } from 'node:crypto';
import { formatAddress, isLoopback, type Address } from '../../lib/core/address.js';
import { describeDatabase, type DatabaseUrl } from '../../lib/core/database-url.js';
import { messageOf, QuorateError } from '../../lib/core/errors.js';
import { defineLayer } from '../../lib/core/layer.js';
import type { ListedRow, MemberTable } from '../../lib/core/member-table.js';
import { databaseOption, option, passwordOption } from '../../lib/core/options.js';
import { BaseDiscovery, discoveryHeader, type Lookup } from './base-discovery.js';
import { ExpiredRows } from './expired-rows.js';
import { TableReader, type Listing } from './table-reader.js';

const RENEWALS_PER_AGE = 6;
/** A frozen member's port is tried anew after this many times `max_age`. */
const AGES_PER_PROBE = 10;
/** The table may have lost its rows just before a member reaches it. Within this time, a running group writes one again. */
const REPUBLISH_MS = 3000;

const RETURNING: Lookup = {
  subject: 'the members, if any, that have yet to write their rows',
  run: (found) => found([]),
};
const CUT_OFF = 'the members on other machines';

export const sqlPing = defineLayer(
  {
    name: 'SQL_PING',
    summary:
      'Finds members through a table in PostgreSQL, MariaDB or MySQL, in which each member keeps a row with its address.',
    options: {
      connection_url: databaseOption()
        .optional()
        .describe(
          'The database, as `postgres://user:password@host/database`, `mysql://...` or a `jdbc:` URL. The property `discovery` sets it. The layer does not run without it.',
        ),
      connection_username: option.text().optional().describe('The user, if the URL names none.'),
      connection_password: passwordOption().optional().describe('The password, if the URL has none.'),
      table: option
        .text()
        .refine((name) => /^([a-z_]\w{0,62}\.)?[a-z_]\w{0,62}$/i.test(name), {
          error: 'is not a name such as members or ops.members, in letters, digits and underscores',
        })
        .default('quorate_members')
        .describe('The table, which is made if it does not exist. Clusters may share one.'),
      max_age: option
        .duration({ min: 1000 })
        .default(30_000)
        .describe(
          "A row expires if its member has not renewed it for this long, by the database's clock. Until then, a silent address keeps the others from founding a group. The row stays for as long as a frozen process holds its port.",
        ),
      query_timeout: option
        .duration({ min: 100, max: 600_000 })
        .default(5000)
        .describe(
          'How long to wait for the database before connecting again. The wait doubles, up to four times this, while there is no answer.',
        ),
    },
    check: ({ connection_url: url }) =>
      url
        ? undefined
        : {
            option: 'connection_url',
            message:
              'It has no value. Set it, or the property discovery, to a URL such as postgres://user:password@host/database. ' +
              'A data source of Java, as in datasource_jndi_name, cannot stand in for it.',
          },
    header: discoveryHeader,
    requires: ['transport'],
    provides: ['discovery'],
  },
  (stack, options) => {
    const { network, openMemberTable } = stack.env;
    if (!openMemberTable)
      throw new QuorateError('BAD_ARGUMENT', 'SQL_PING needs an env with openMemberTable.');
    const transport = stack.service('transport');
    const given = options.connection_url as DatabaseUrl;
    const url = {
      ...given,
      user: given.user ?? options.connection_username,
      password: given.password ?? options.connection_password,
    };
    const subject = `the database ${describeDatabase(url)}`;
    /** Long enough for a live member to give up a dead connection, make a new one and renew its row. */
    const reconnectMs = Math.min(2 * options.query_timeout, options.max_age);

    let table: MemberTable | undefined;
    let reader: TableReader | undefined;
    let site = '';
    let isFirstRound = true;
    /** Until this member has read a table with no member out of its reach: those rows' expiry, as first read. */
    let firstSeen: Map<string, string> | undefined = new Map();

    const isInView = ({ id }: ListedRow): boolean =>
      stack.view?.members.some((one) => one.id === id) ?? false;
    const isAlone = (): boolean => (stack.view?.members.length ?? 1) === 1;
    const isInReach = (row: ListedRow): boolean =>
      isLoopback(row.address.host) ? row.site === site : !transport.whyUnreachable(row.address.host);
    const isOutOfReach = (row: ListedRow): boolean => !isInView(row) && !isInReach(row);
    const expiredRows = new ExpiredRows(stack, isInReach, AGES_PER_PROBE * options.max_age);

    function describeOutOfReach({ name, address }: ListedRow): string {
      const theirs = `${name} has published ${formatAddress(address)} in ${subject}`;
      const problem = isLoopback(address.host)
        ? `${theirs}, from another machine or container, and no other can reach that address`
        : `${theirs}, but this member listens on loopback, where no other machine can reach it`;
      return `${problem}. Give every member a bind_addr on the network, such as SITE_LOCAL, and the same secret.`;
    }

    /** A row may be a killed member's, so only its renewal proves that this member's loopback address is a mistake. */
    function checkReach({ rows }: Listing): void {
      const outOfReach = rows.filter(isOutOfReach);
      if (outOfReach.length === 0) {
        firstSeen = undefined;
        discovery.failures.succeeded(CUT_OFF);
      }
      for (const row of outOfReach) {
        const isRenewed = (firstSeen?.get(row.id) ?? row.expiresAt) !== row.expiresAt;
        if (isRenewed && isLoopback(stack.self.address.host))
          return stack.fail(new QuorateError('BAD_OPTION', describeOutOfReach(row)));
        firstSeen?.set(row.id, row.expiresAt);
      }
    }

    function onFailed(error: unknown): void {
      const isMistake = isFirstRound && isAlone() && error instanceof QuorateError;
      isFirstRound = false;
      if (isMistake) stack.fail(error);
      else discovery.failures.failed(subject, messageOf(error));
    }

    function onListed(listing: Listing): string[] {
      isFirstRound = false;
      discovery.failures.succeeded(subject);
      checkReach(listing);
      const dead = expiredRows.deadAmong(listing.rows);
      // Expiry proves nothing just after an outage of the database.
      return listing.contactMs < reconnectMs ? [] : dead;
    }

    const run: Lookup['run'] = (found, addLookup, failed) =>
      reader?.read((reading) => {
        if ('failure' in reading) return failed(reading.failure);
        const { rows, contactMs, followsFailure } = reading.list;
        // Views merge, so the first need not wait. Replicated states do not.
        if ((followsFailure || stack.view) && contactMs < REPUBLISH_MS) addLookup(RETURNING);
        const outOfReach = rows.find(isOutOfReach);
        if (outOfReach)
          addLookup({ subject: CUT_OFF, run: (_found, _add, fail) => fail(describeOutOfReach(outOfReach)) });
        const addresses = new Map<string, Address>();
        for (const { address } of rows)
          if (!transport.whyUnreachable(address.host)) addresses.set(formatAddress(address), address);
        found([...addresses.values()]);
      });

    transport.expectPeersAt?.(url.servers.flatMap(({ host }) => (host.startsWith('/') ? [] : host)));
    const discovery = new BaseDiscovery(stack, () => [{ subject, run }]);
    return {
      ...discovery.layer,
      // The driver is loaded here, so that a missing one is reported before a port is taken.
      open() {
        const { cluster } = stack;
        table = openMemberTable({ url, table: options.table, cluster, timeoutMs: options.query_timeout });
        return Promise.resolve(undefined);
      },
      start() {
        site = createHash('sha256').update(network.namespaceId()).digest('hex').slice(0, 16);
        const row = { ...stack.self, site };
        const handler = { listed: onListed, failed: onFailed };
        reader = new TableReader(stack, table as MemberTable, row, options.max_age, handler);
        reader.renew();
        stack.every(options.max_age / RENEWALS_PER_AGE, () => reader?.renew());
      },
      close() {
        expiredRows.close();
        return table?.close() ?? Promise.resolve();
      },
    };
  },
);
