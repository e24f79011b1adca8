import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  appendFileSync,
  chmodSync,
  chownSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { makeCertificates } from './certificates.js';
import { eventually, freePortRange } from './processes.js';

/** It holds every character that a URL must escape. */
export const PASSWORD = 'hunter2@:/?#&%';

/**
 * A server of Debian's, in a folder of its own and in a time zone far from UTC. It has the database `shop`, in which
 * the user `ann` may do anything. It needs root.
 */
class Database {
  #child;

  async open() {
    this.folder = mkdtempSync(join(tmpdir(), 'quorate-database-'));
    this.data = join(this.folder, 'data');
    [this.port] = await freePortRange(1);
    this.certificates = makeCertificates(this.folder);
    const [uid, gid] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'nobody'])));
    for (const name of ['', ...readdirSync(this.folder, { recursive: true })])
      chownSync(join(this.folder, name), uid, gid);
    chmodSync(this.certificates.server.keyFile, 0o600);
    this.spawning = { uid, gid, cwd: this.folder, env: { ...process.env, TZ: 'Pacific/Kiritimati' } };
    const [program, ...words] = this.initCommand();
    execFileSync(program, words, { ...this.spawning, stdio: 'pipe' });
    await this.start();
    await this.createShop();
  }

  /** With `host`, the server runs on that host of a `Lan`. */
  async start({ tls = false, host = undefined } = {}) {
    const { uid, gid, ...options } = this.spawning;
    const asNobody = ['setpriv', `--reuid=${uid}`, `--regid=${gid}`, '--clear-groups'];
    const server = this.serverCommand(host?.ipv4 ?? '127.0.0.1', tls);
    const [program, ...words] = [...(host ? ['ip', ...host.inside] : []), ...asNobody, ...server];
    this.#child = spawn(program, words, { ...options, stdio: 'ignore' });
    await eventually(() => this.query('SELECT 1', null).catch((error) => expect.fail(error.message)));
  }

  async stop() {
    if (this.#child?.exitCode !== null) return;
    this.signal('SIGCONT');
    this.#child.kill(this.stopSignal);
    await once(this.#child, 'exit');
  }

  /** Signals the server and its children. */
  signal(name) {
    const { pid } = this.#child;
    process.kill(pid, name);
    for (const child of readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? []) {
      try {
        process.kill(Number(child), name);
      } catch (error) {
        if (error.code !== 'ESRCH') throw error;
      }
    }
  }

  url({ user = 'ann', password = PASSWORD, host = '127.0.0.1', query = '' } = {}) {
    return `${this.scheme}://${user}:${encodeURIComponent(password)}@${host}:${this.port}/shop${query}`;
  }

  /** Runs a statement as the administrator, and gives its rows. */
  async query(statement, database = 'shop') {
    const session = await this.session(database);
    try {
      return await session.query(statement);
    } finally {
      await session.end();
    }
  }

  async close() {
    await this.stop();
    rmSync(this.folder, { recursive: true });
  }
}

export class Postgres extends Database {
  scheme = 'postgres';
  driver = 'pg';
  stopSignal = 'SIGINT';
  lock = (table) => `BEGIN; LOCK TABLE ${table}`;
  sessionsOf = (user) => `SELECT pid FROM pg_stat_activity WHERE usename = '${user}'`;
  readOnly = (isOn) => `ALTER ROLE ann SET default_transaction_read_only = ${isOn}`;
  addUser = (user) => `CREATE USER ${user} PASSWORD '${PASSWORD}'`;

  get socket() {
    return this.folder;
  }

  #program(name) {
    return join('/usr/lib/postgresql', readdirSync('/usr/lib/postgresql').at(-1), 'bin', name);
  }

  initCommand() {
    const flags = '--no-sync --no-locale -E UTF8 -U root --auth-local=trust --auth-host=scram-sha-256';
    return [this.#program('initdb'), ...flags.split(' '), this.data];
  }

  serverCommand(ip, tls) {
    const { certFile, keyFile } = this.certificates.server;
    const ssl = tls ? ['-l', `--ssl_cert_file=${certFile}`, `--ssl_key_file=${keyFile}`] : [];
    return [
      this.#program('postgres'),
      '-F',
      '-D',
      this.data,
      '-k',
      this.folder,
      '-h',
      ip,
      `-p${this.port}`,
      ...ssl,
    ];
  }

  async createShop() {
    appendFileSync(join(this.data, 'pg_hba.conf'), 'host all all samenet scram-sha-256\n');
    await this.query(this.addUser('ann'), null);
    await this.query('CREATE DATABASE shop OWNER ann', null);
  }

  async session(database = 'shop') {
    const client = new pg.Client({
      host: this.folder,
      port: this.port,
      user: 'root',
      database: database ?? 'postgres',
    });
    await client.connect();
    return { query: async (statement) => (await client.query(statement)).rows, end: () => client.end() };
  }
}

export class MariaDb extends Database {
  scheme = 'mysql';
  driver = 'mysql2';
  stopSignal = 'SIGTERM';
  lock = (table) => `LOCK TABLES ${table} WRITE`;
  sessionsOf = (user) => `SELECT id FROM information_schema.processlist WHERE user = '${user}'`;
  readOnly = (isOn) => `SET GLOBAL read_only = ${isOn}`;
  addUser = (user) => `CREATE USER ${user} IDENTIFIED BY '${PASSWORD}'`;

  get socket() {
    return join(this.folder, 'socket');
  }

  get #flags() {
    return ['--no-defaults', `--datadir=${this.data}`, '--innodb-log-file-size=4M', '--skip-name-resolve'];
  }

  initCommand() {
    return [
      'mariadb-install-db',
      ...this.#flags,
      '--auth-root-authentication-method=normal',
      '--skip-test-db',
    ];
  }

  serverCommand(ip, tls) {
    const { certFile, keyFile } = this.certificates.server;
    return [
      ...[
        'mariadbd',
        ...this.#flags,
        `--socket=${this.socket}`,
        `--bind-address=${ip}`,
        `--port=${this.port}`,
      ],
      // Settings that a careless client would trip over.
      ...['--sql-mode=NO_BACKSLASH_ESCAPES,ANSI_QUOTES,STRICT_ALL_TABLES', '--autocommit=0'],
      ...(tls ? [`--ssl-cert=${certFile}`, `--ssl-key=${keyFile}`] : ['--skip-ssl']),
    ];
  }

  async createShop() {
    for (const statement of [this.addUser('ann'), 'CREATE DATABASE shop', 'GRANT ALL ON shop.* TO ann'])
      await this.query(statement, null);
  }

  async session(database = 'shop') {
    const connection = await mysql.createConnection({ socketPath: this.socket, user: 'root', database });
    return {
      query: async (statement) => (await connection.query(statement))[0],
      end: () => connection.end(),
    };
  }
}
