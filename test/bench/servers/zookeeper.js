import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { freePorts } from '../../../dist/lib/cli/demo/remote.js';
import { NAMES, withProcesses } from '../processes.js';
import { clientOf } from '../zookeeper/client.js';
import { installedAs } from './installed.js';
import { Server } from './server.js';

const CLI = fileURLToPath(new URL('../../../dist/lib/cli/main.js', import.meta.url));

// Debian's zkServer.sh sets no heap size and no collector. Its JMX agent is left out, as it listens beyond loopback.
const JAVA_OPTIONS = ['-cp', '/usr/share/java/zookeeper.jar'];

// Debian's zoo.cfg, but for the admin server, whose fixed port three servers cannot share. Both kinds sync by default.
const SETTINGS = ['tickTime=2000', 'initLimit=10', 'syncLimit=5', 'admin.enableServer=false'];

/** Writes the files of three servers, and resolves to the `configFile` and the client `port` of each. */
export async function configureEnsemble(directory) {
  const ports = await freePorts(3 * NAMES.length);
  const servers = NAMES.map((name, place) => {
    const [port, peerPort, electionPort] = ports.slice(3 * place);
    const id = place + 1;
    const line = `server.${id}=127.0.0.1:${peerPort}:${electionPort};127.0.0.1:${port}`;
    return { id, port, line, dataDir: join(directory, name), configFile: join(directory, `${name}.cfg`) };
  });
  for (const { id, dataDir, configFile } of servers) {
    mkdirSync(dataDir);
    writeFileSync(join(dataDir, 'myid'), `${id}\n`);
    const lines = [...SETTINGS, `dataDir=${dataDir}`, ...servers.map(({ line }) => line)];
    writeFileSync(configFile, `${lines.join('\n')}\n`);
  }
  return servers;
}

const ensembleOf = (commandOf) => async (settings, use) => {
  const servers = await configureEnsemble(settings.directory);
  const spawn = (_, place) =>
    new Server([...commandOf(settings), servers[place].configFile], clientOf(servers[place].port));
  return withProcesses(settings, spawn, use);
};

export const zkServer = {
  system: 'Quorate',
  withMembers: ensembleOf(({ execArgv }) => [process.execPath, ...execArgv, CLI, 'zk-server']),
};

function apacheVersion() {
  const args = [...JAVA_OPTIONS, 'org.apache.zookeeper.version.VersionInfoMain'];
  return /\d+\.\d+\.\d+/.exec(execFileSync('java', args, { encoding: 'utf8', stdio: 'pipe' }))[0];
}

export const apacheZooKeeper = {
  system: 'ZooKeeper',
  peer: true,
  ...installedAs('zookeeper', apacheVersion),
  withMembers: ensembleOf(() => [
    'java',
    ...JAVA_OPTIONS,
    'org.apache.zookeeper.server.quorum.QuorumPeerMain',
  ]),
};
