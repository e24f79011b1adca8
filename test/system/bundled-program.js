// Uses everything that loads lazily or runs in a thread. It must have no top-level await, which CommonJS lacks.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { cbor, Channel, Counter, ReplicatedMap, Schedule } from 'quorate';
import { adminHandler } from 'quorate/admin';

async function pagesOf(channel) {
  const server = createServer(adminHandler(channel)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const pages = {};
  for (const path of ['/', '/metrics', '/cluster'])
    pages[path] = await (await fetch(`http://127.0.0.1:${server.address().port}${path}`)).text();
  server.close().closeAllConnections();
  return pages;
}

async function main() {
  const results = {};
  for (const [stack, properties] of [
    ['local.json', {}],
    ['local.xml', {}],
    ['elastic', { data_dir: 'shared', secret: 'a secret that is long enough' }],
    ['raft', { members: 'A', data_dir: 'data', bind_port: 0 }],
  ]) {
    const channel = await Channel.open(stack, { name: 'A', properties });
    await channel.connect(`bundle-${process.pid}`);
    new Schedule(channel, 'report', '@daily');
    const map = new ReplicatedMap(channel, 'sets', { codec: cbor() });
    await map.set('key', new Set([await new Counter(channel, 'hits').add(2)]));
    results[stack] = [...(await map.get('key'))];
    if (stack === 'raft') results.pages = await pagesOf(channel);
    await channel.close();
  }
  console.log(JSON.stringify(results));
}

main();
