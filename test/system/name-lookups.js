// Runs in a network namespace, beside a name server of its own. Prints what each step gave.
import { createSocket } from 'node:dgram';
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { open } from 'node:fs';
import { Channel } from 'quorate';
import { ZooKeeperClient } from 'quorate/zookeeper';
import { realNetwork } from '../../dist/lib/runtime/network.js';

const [scenario, fifo] = process.argv.slice(2);
const RECORDS = {
  'db.shop.test': '10.0.0.1',
  'db.test': '10.0.0.2',
  'web.test': '10.0.0.3',
  'late.shop.test': '10.0.0.4',
};
/** As over a slow link. */
const LATE_MS = 2200;

const server = createSocket('udp4').on('message', (query, { port, address }) => {
  const labels = [];
  let at = 12;
  for (; query[at]; at += query[at] + 1) labels.push(query.toString('ascii', at + 1, at + 1 + query[at]));
  const name = labels.join('.').toLowerCase();
  if (scenario === 'silent') return;
  const ips = query.readUInt16BE(at + 1) === 1 && RECORDS[name] ? [RECORDS[name]] : [];
  const head = [query[0], query[1], 0x81, RECORDS[name] ? 0x80 : 0x83, 0, 1, 0, ips.length, 0, 0, 0, 0];
  const records = ips.flatMap((ip) => [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, ...ip.split('.')]);
  const answer = Buffer.from([...head, ...query.subarray(12, at + 5), ...records]);
  setTimeout(() => server.send(answer, port, address), name.startsWith('late.') ? LATE_MS : 0);
});
await once(server.bind(53, '127.0.0.1').unref(), 'listening');

if (scenario === 'answering') {
  for (let count = 0; count < 4; count++) open(fifo, 'r', () => {});
  const names = ['db', 'DB.', 'web', 'db.test', 'late', 'absent', 'localhost', '10.1.2.3'];
  const found = await Promise.all(
    names.map(async (name) => [name, (await realNetwork.lookUp(name))[0] ?? null]),
  );
  console.log(JSON.stringify(Object.fromEntries(found)));
} else {
  const hosts = [...'abcdef'].map((letter) => `${letter}.test:7800`);
  const channel = await Channel.open('tcp', { properties: { hosts } });
  channel.connect().catch(() => {});
  await once(server, 'message');
  await ZooKeeperClient.connect('zk.test:2181', { signal: AbortSignal.timeout(200) }).catch(() => {});
  console.log((await lookup('localhost', 4)).address);
  await channel.close();
}
