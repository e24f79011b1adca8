import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { freePorts } from '../../../dist/lib/cli/demo/remote.js';
import { namesOf, withProcesses } from '../processes.js';
import { installedAs } from './installed.js';
import { Server } from './server.js';

const SYNCED = ['--appendonly', 'yes', '--appendfsync', 'always', '--repl-diskless-sync-delay', '0'];

async function untilReplicated(port, replicas) {
  const client = new Redis({ host: '127.0.0.1', port }).on('error', () => {});
  try {
    // WAIT counts the replicas that have this connection's last write.
    do await client.set('ready', 1).then(() => sleep(20));
    while ((await client.wait(replicas, 100)) < replicas);
  } finally {
    client.disconnect();
  }
}

const version = () => /v=(\S+)/.exec(execFileSync('redis-server', ['--version'], { encoding: 'utf8' }))[1];

function contender({ system, replicas, flags }) {
  /** Lends `use` the port of the primary, on 127.0.0.1. */
  async function withPrimary(settings, use) {
    const ports = await freePorts(1 + replicas);
    function spawn(name, place) {
      const directory = join(settings.directory, `redis-${name}`);
      mkdirSync(directory, { recursive: true });
      const role = place === 0 ? [] : ['--replicaof', '127.0.0.1', String(ports[0])];
      const address = ['--bind', '127.0.0.1', '--port', String(ports[place])];
      const server = new Server(['redis-server', ...address, '--dir', directory, ...flags, ...role]);
      // It has no profile to write, and would save its data first.
      server.stop = server.kill;
      return server;
    }
    const served = () => untilReplicated(ports[0], replicas).then(() => use(ports[0]));
    return withProcesses(settings, spawn, served, namesOf(ports.length));
  }
  return { system, peer: true, ...installedAs('redis-server', version), withPrimary, waits: replicas > 0 };
}

/** As it comes: one server, which answers before anything is on disk. */
export const redis = contender({ system: 'Redis', replicas: 0, flags: [] });

/** As durable as the raft stack, if the caller follows each write with `replicaWait`. */
export const durableRedis = contender({ system: 'durable Redis', replicas: 2, flags: SYNCED });
