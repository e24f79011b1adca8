import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { memberName } from '../../../lib/zookeeper/state/ensemble.js';
import { CLI } from '../../support/processes.js';
import { endpoint } from './endpoint.js';

const PROBE = new URL('zookeeper-probe.js', import.meta.url).href;
/** No setting of the server changes it. */
const SEGMENT_BYTES = 8_000_000;
const CLIENTS = new URL('zookeeper-clients.js', import.meta.url);

/** The target of `quorate zk-server`. Its clients have a host of their own, which no partition cuts off. */
export function zookeeper({ lan, cluster, size, secret }) {
  const hosts = Array.from({ length: size }, () => lan.host());
  const shared = [
    'tickTime=1000',
    'snapCount=50',
    'clientPort=2181',
    `quorate.secret=${secret}`,
    ...hosts.map(({ ipv4 }, place) => `server.${place + 1}=${ipv4}:2888:3888`),
  ];
  const command = [process.execPath, '--expose-gc', '--import', PROBE, CLI, 'zk-server'];
  const launch = ({ host, dataDir }, options) => host.fork(command, join(dataDir, 'zoo.cfg'), options);

  hosts.forEach((host, place) => {
    cluster.addMember({ name: memberName(place + 1), host, launch });
    const { dataDir } = cluster.members[place];
    mkdirSync(dataDir);
    writeFileSync(join(dataDir, 'myid'), String(place + 1));
    writeFileSync(join(dataDir, 'zoo.cfg'), [...shared, `dataDir=${dataDir}`].join('\n'));
  });

  const clients = cluster.addProgram({
    name: 'clients',
    host: lan.host(),
    launch: ({ host }, options) => host.fork([process.execPath], CLIENTS, options),
  });
  clients.start();

  // A client for each server stays with it on the side of a minority. One more moves its session about.
  const addresses = hosts.map(({ ipv4 }) => ipv4);
  const endpoints = [
    ...cluster.members.map(({ name, host }) => endpoint(name, clients, { servers: host.ipv4 })),
    endpoint('any', clients, { servers: addresses.join(',') }),
  ];
  return { kinds: ['register'], extraOp: 'ballast', endpoints, segmentBytes: SEGMENT_BYTES };
}
