import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { expect } from 'chai';
import { build } from 'esbuild';
import { parseDatabaseUrl } from '../../lib/core/database-url.js';
import { Channel, Counter } from '../../lib/index.js';
import { SqlMemberTable } from '../../lib/runtime/sql-member-table.js';
import { recordingLogger } from '../../lib/simulation/logger.js';
import { MariaDb, PASSWORD, Postgres } from '../support/databases.js';
import { CLI, eventually, ROOT, sandbox } from '../support/processes.js';
import { namesIn, rejection } from '../support/sim.js';
import { lan } from './lan.js';

/** Joins, and closes when its standard input ends. */
const PROGRAM = `
  import { Channel } from 'quorate';
  async function main() {
    const channel = await Channel.open('tcp', { properties: { bind_port: 0 } });
    channel.on('view', ({ members }) => console.log('view of', members.length));
    await channel.connect('program');
    process.stdin.resume().on('end', () => channel.close());
  }
  main().catch((error) => console.log(error.message));
`;

const rowOf = (id) => ({ id, name: id, address: { host: '::1', port: 7800 }, site: 's' });

for (const database of [new Postgres(), new MariaDb()]) {
  describe(`SQL_PING on ${database.constructor.name}`, () => {
    before(() => database.open());
    after(() => database.close());

    let opened = [];
    let logs = [];
    afterEach(async () => {
      database.signal('SIGCONT');
      await Promise.all(opened.map((each) => each.close()));
      expect(inspect(logs, { depth: Infinity })).not.to.include('hunter2');
      [opened, logs] = [[], []];
    });
    const { start, node, directory } = sandbox();
    const network = lan();

    function tableAt(table, { url = database.url(), cluster = 'c', timeoutMs = 20_000 } = {}) {
      opened.push(new SqlMemberTable({ url: parseDatabaseUrl(url), table, cluster, timeoutMs }));
      return opened.at(-1);
    }
    const idsIn = async (table) => (await table.list()).map(({ id }) => id).sort();

    async function member(stack, name, cluster, properties = {}) {
      const all = { discovery: database.url(), bind_port: 0, ...properties };
      const channel = await Channel.open(stack, {
        name,
        properties: all,
        logger: recordingLogger(Date.now, logs),
      });
      opened.push(channel);
      await channel.connect(cluster);
      return channel;
    }
    const inView = (channels, names) =>
      eventually(() => channels.forEach((channel) => expect(namesIn(channel)).to.eql([...names])));

    async function restart(options) {
      await database.stop();
      await database.start(options);
    }

    it('gives members that start together one state, and leaves no connection', async () => {
      const channels = await Promise.all([...'ABC'].map((name) => member('elastic', name, 'together')));
      const counts = await Promise.all(
        channels.map((channel) => channel.ready().then(() => new Counter(channel, 'c').add(1))),
      );
      expect(counts).to.have.members([1, 2, 3]);
      expect(inspect(channels[0], { depth: 8, showHidden: true })).not.to.include('hunter2');
      for (const channel of channels) await channel.close();
      await eventually(async () => expect(await database.query(database.sessionsOf('ann'))).to.eql([]));
    });

    it("deletes a member's own row as it closes, and no other", async () => {
      const [staying, leaving] = [tableAt('leaving'), tableAt('leaving')];
      await staying.publish(rowOf('a'), 600_000);
      await leaving.publish(rowOf('b'), 600_000);
      await leaving.close();
      await eventually(async () => expect(await idsIn(staying)).to.eql(['a']));
    });

    it('lets many members make the table at once', async () => {
      for (const name of ['race_1', 'race_2', 'race_3']) {
        const ids = [...'abcdef'];
        const tables = ids.map(() => tableAt(name));
        await Promise.all(tables.map((table, index) => table.publish(rowOf(ids[index]), 60_000)));
        expect(await idsIn(tables[0])).to.eql(ids);
      }
    });

    it('never shows a reader a table without a row that is being renewed', async () => {
      const [writer, reader] = [tableAt('renewed'), tableAt('renewed')];
      await writer.publish(rowOf('a'), 60_000);
      for (let round = 0; round < 100; round++) {
        const [, ids] = await Promise.all([writer.publish(rowOf('a'), 60_000), idsIn(reader)]);
        expect(ids).to.eql(['a']);
      }
    });

    it("expires rows by the database's clock in any time zone, and deletes only those", async () => {
      const table = tableAt('ages');
      await table.publish(rowOf('long'), 600_000);
      await table.publish(rowOf('short'), 1);
      const isPostgres = database instanceof Postgres;
      await database.query(
        isPostgres ? "ALTER ROLE ann SET timezone = 'Etc/GMT+11'" : "SET GLOBAL time_zone = '-11:00'",
      );
      const other = tableAt('ages');
      const expired = async () => (await other.list()).flatMap((row) => (row.isExpired ? row.id : []));
      await eventually(async () => expect(await expired()).to.eql(['short']));
      await other.publish(rowOf('western'), 600_000);
      for (const id of ['long', 'short', 'western']) await table.removeExpired(id);
      expect(await idsIn(table)).to.eql(['long', 'western']);
    });

    it('keeps clusters apart, whatever their names hold', async () => {
      const names = [
        'shop',
        'SHOP',
        'shop ',
        "'; DROP TABLE texts; --",
        "\\' OR 1=1 -- ",
        '? $1',
        'a\0b',
        '😀'.repeat(63),
      ];
      const tables = names.map((cluster) => tableAt('texts', { cluster }));
      for (const [index, table] of tables.entries())
        await table.publish({ ...rowOf('a'), name: names[index] }, 60_000);
      for (const [index, table] of tables.entries()) {
        const [row, ...others] = await table.list();
        expect([row.name.replace('\uFFFD', '\0'), row.address, others]).to.eql([
          names[index],
          rowOf('a').address,
          [],
        ]);
      }
    });

    it("needs no right to create the guide's table, and names the rights that it lacks", async () => {
      const guide = readFileSync(join(ROOT, 'docs/guides/discovery.md'), 'utf8');
      const [forPostgres, forMariaDb] = guide.match(/CREATE TABLE[^;]+/g);
      const create = database instanceof Postgres ? forPostgres : forMariaDb;
      await database.query(create.replace('quorate_members', 'granted'));
      await database.query(database.addUser('bob'));
      await database.query('GRANT SELECT, INSERT, UPDATE, DELETE ON granted TO bob');
      const url = database.url({ user: 'bob' });
      const table = tableAt('granted', { url });
      await table.publish(rowOf('b'), 60_000);
      expect(await idsIn(table)).to.eql(['b']);
      const error = await rejection(tableAt('absent', { url }).publish(rowOf('b'), 60_000));
      expect(error.message).to.match(/denied.*CREATE if it does not exist/);
    });

    it('refuses to connect with a wrong password, and does not show it', async () => {
      const discovery = database.url({ password: 'hunter2-wrong' });
      // A refusal stops the member only if it is the database's first answer, and comes before the first view.
      const patient = { join_timeout: '30s', query_timeout: '30s' };
      const error = await rejection(member('tcp', 'A', 'c', { discovery, ...patient }));
      expect(error.code).to.equal('BAD_OPTION');
      expect(error.message).to.include('Correct the user, the password');
      expect(inspect(error, { depth: Infinity, showHidden: true })).not.to.include('hunter2');
    });

    it('says that a server is read-only, and goes on once it is the primary', async () => {
      await tableAt('standby').publish(rowOf('a'), 60_000);
      const table = tableAt('standby');
      await database.query(database.readOnly(true));
      const error = await rejection(table.publish(rowOf('b'), 60_000)).finally(() =>
        database.query(database.readOnly(false)),
      );
      expect(error.code).not.to.equal('BAD_OPTION');
      expect(error.message).to.include('the primary server');
      await table.publish(rowOf('b'), 60_000);
    });

    it('leaves no statement waiting behind a lock', async () => {
      await tableAt('locked').publish(rowOf('a'), 60_000);
      await opened.pop().close();
      const holder = await database.session();
      opened.push({ close: holder.end });
      await holder.query(database.lock('locked'));
      const table = tableAt('locked', { timeoutMs: 300 });
      for (let attempt = 0; attempt < 2; attempt++) await rejection(table.publish(rowOf('b'), 60_000));
      await eventually(async () => expect(await database.query(database.sessionsOf('ann'))).to.eql([]));
    });

    it('changes views and lets a process end while the database is frozen', async () => {
      const a = await member('tcp', 'A', 'program', { query_timeout: '10m' });
      const env = { QUORATE_DISCOVERY: database.url() };
      const program = node(['--input-type=module', '--eval', PROGRAM], { env });
      await program.printed(/view of 2/);
      database.signal('SIGSTOP');
      program.child.stdin.end();
      expect(await program.ended).to.include({ code: 0 });
      await inView([a], 'A');
      await a.close();
    });

    it('founds nothing while the database is down, and goes on when it is back', async () => {
      const a = await member('tcp', 'A', 'restart');
      await database.stop();
      const [b, lone] = await Promise.all([member('tcp', 'B', 'restart'), member('elastic', 'L', 'lone')]);
      await eventually(() => expect(lone.status().whyNotReady).to.include('ECONNREFUSED'));
      await database.start();
      await inView([a, b], 'AB');
      await lone.ready();
    });

    it('reads a JGroups file, with a jdbc: URL of two servers', async () => {
      const file = join(directory(), 'jdbc.xml');
      const scheme = { postgres: 'postgresql', mysql: 'mariadb' }[database.scheme];
      writeFileSync(
        file,
        `<config><TCP bind_port="0"/><JDBC_PING2 connection_url="jdbc:${scheme}://localhost:${database.port},127.0.0.1:${database.port}/shop"
          connection_username="ann" connection_password="\${password}"/><MERGE3/><pbcast.GMS/></config>`,
      );
      const properties = { discovery: undefined, bind_port: undefined, password: PASSWORD };
      await inView(await Promise.all([...'AB'].map((name) => member(file, name, 'jdbc', properties))), 'AB');
    });

    it('uses TLS as the URL asks', async () => {
      const publish = (query, host) =>
        tableAt('tls', { url: database.url({ query, host }) }).publish(rowOf('a'), 1);
      expect((await rejection(publish('?sslmode=require'))).message).to.include('Turn on TLS at the server');
      await restart({ tls: true });
      await publish('?sslmode=no-verify');
      if (database instanceof Postgres)
        expect((await rejection(publish('?sslmode=require'))).message).to.include('sslmode=no-verify');
      else await publish('?sslmode=require');
      expect((await rejection(publish('?sslmode=verify-full'))).message).to.match(/certificate.*sslrootcert/);
      const trusting = `?sslrootcert=${database.certificates.ca.certFile}&sslmode=verify-`;
      await publish(`${trusting}full`, 'localhost');
      await publish(`${trusting}full`, '127.0.0.1');
      await publish(`${trusting}ca`, 'other.localhost');
      // Both lead to the server, and its certificate has neither.
      for (const host of ['other.localhost', '0.0.0.0'])
        expect((await rejection(publish(`${trusting}full`, host))).message).to.include('altnames');
    });

    it('runs in a bundle with its driver, and names the driver in a bundle without', async () => {
      const folder = directory();
      const env = { QUORATE_DISCOVERY: database.url() };
      const bundle = async (name, options) => {
        const outfile = join(folder, name);
        const stdin = { contents: PROGRAM, resolveDir: ROOT };
        const { warnings } = await build({ stdin, outfile, bundle: true, platform: 'node', ...options });
        expect(warnings).to.eql([]);
        return node([outfile], { cwd: folder, env });
      };
      const js =
        "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);";
      await bundle('with.mjs', { format: 'esm', banner: { js } });
      await (await bundle('with.cjs')).printed(/view of 2/);

      const without = await bundle('without.cjs', { alias: { pg: 'absent-pg', mysql2: 'absent-mysql2' } });
      expect((await without.ended).stdout).to.include(`npm install ${database.driver}`);
    });

    const runOn = (host, discovery, ...flags) =>
      start('ip', [...host.inside, process.execPath, CLI, 'run', 'tcp', ...flags], {
        env: { QUORATE_DISCOVERY: discovery },
      });

    it('stops a member on loopback that another machine has no way to reach', async () => {
      const discovery = database.url({ query: `?host=${database.socket}` });
      const table = tableAt('quorate_members', { cluster: 'apart' });
      await tableAt('quorate_members').publish(rowOf('a'), 1);
      const run = (name) => runOn(network.host(), discovery, '--name', name, '--cluster', 'apart');
      const first = run('first');
      // Once it has renewed its row, it has also read the table, and so it is not the newcomer.
      const expiries = new Set();
      await eventually(async () => {
        for (const { name, expiresAt } of await table.list()) if (name === 'first') expiries.add(expiresAt);
        expect(expiries.size).to.be.above(1);
      });
      const { code, stderr } = await run('second').ended;
      expect(stderr).to.match(/first has published 127.0.0.1:7800 .* from another machine.*BAD_OPTION/);
      expect([code, first.output.code]).to.eql([1, undefined]);
    });

    it('joins machines, and keeps at most one connection while its packets are dropped', async () => {
      const [server, ...hosts] = [network.host(), network.host(), network.host()];
      await restart({ host: server });
      try {
        const flags = ['-Dbind_addr=SITE_LOCAL', '-Dallow_insecure=true', '-Dquery_timeout=1s'];
        const [a, b] = hosts.map((host, index) =>
          runOn(host, database.url({ host: server.ipv4 }), '--name', 'AB'[index], ...flags),
        );
        await a.printed(/View: (A, B|B, A)/);
        server.ignore(hosts);
        const sockets = (state) =>
          execFileSync('ip', [...hosts[0].inside, 'ss', '-Htn', 'state', state, 'dst', server.ipv4], {
            encoding: 'utf8',
          }).match(/.+/g) ?? [];
        const dials = new Set();
        await eventually(() => {
          const dialling = sockets('syn-sent');
          if (dialling.length > 1) throw new Error(`Connections pile up: ${dialling}`);
          for (const line of dialling) dials.add(line);
          expect([dials.size > 1, sockets('established')]).to.eql([true, []]);
        });
        await eventually(() => expect(a.output.stderr).to.include('it has not answered'));
        b.child.kill('SIGTERM');
        expect(await b.ended).to.include({ code: 0 });
        await a.printed(/View: A\n$/);
      } finally {
        await restart();
      }
    });
  });
}
