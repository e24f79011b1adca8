// Members come and go past three that stay, which print what they hold before and after:
// node test/system/memory/departures.js STACK close|crash COUNT DIRECTORY FIRST_PORT
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { getHeapSnapshot } from 'node:v8';
import { Channel, Counter, Lock, ReplicatedMap, Rpc } from 'quorate';

const [, , stackName, ending, count, directory, firstPort, firstVisitor] = process.argv;
const SURVIVORS = ['A', 'B', 'C'];
const LANES = 4;
const isReplicated = ['raft', 'zab', 'elastic'].includes(stackName);
const machines = { echo: () => ({ apply: (value) => value, snapshot: () => 0, restore() {} }) };

/** The log holds each member's name until a snapshot, and has a limit of its own. */
const OPTIONS = {
  RAFT: { max_log_size: 20_000, segment_size: 20_000 },
  ZAB: { max_log_size: 20_000, segment_size: 20_000 },
  REPLICA: { session_timeout: 3000 },
};

async function open(name, port) {
  const { protocols } = JSON.parse(
    readFileSync(new URL(`../../../stacks/${stackName}.json`, import.meta.url)),
  );
  const stack = { protocols: protocols.map((layer) => ({ ...layer, ...OPTIONS[layer.protocol] })) };
  const properties = {
    bind_port: port,
    hosts: SURVIVORS.map((_, place) => `127.0.0.1:${+firstPort + place}`),
    ...(stackName === 'elastic' && { min_members: 3 }),
    ...(['raft', 'zab'].includes(stackName) && {
      members: SURVIVORS,
      learner: !SURVIVORS.includes(name),
      data_dir: join(directory, name),
    }),
  };
  const channel = await Channel.open(stack, { name, properties, ...(isReplicated && { machines }) });
  const rpc = new Rpc(channel, 'service', { ping: () => 'pong' });
  await channel.connect(`departures-${firstPort}`);
  await channel.ready();
  return { channel, rpc };
}

async function joinAndLeave(name) {
  const { channel, rpc } = await open(name, 0);
  await channel.send('hello');
  await rpc.callMany('ping');
  if (isReplicated) {
    await new Counter(channel, 'visits').add(1);
    await new Lock(channel, name).run(() => channel.machine('echo').submit(1));
    await new ReplicatedMap(channel, 'present').set(name, true, { ephemeral: true });
  }
  await channel.close({ graceful: ending === 'close' });
}

async function joinAndLeaveAll() {
  let next = +firstVisitor;
  const lane = async () => {
    while (next < +firstVisitor + +count) await joinAndLeave(`visitor-${next++}`);
  };
  await Promise.all(Array.from({ length: LANES }, lane));
}

/** The buffer of a thread that makes file calls. One more starts whenever the disk is slow, up to four. */
const THREAD_BUFFER_BYTES = 8 * 2 ** 20;

/** Without compiled code, which goes on growing for long. */
async function liveData() {
  const { snapshot, nodes } = JSON.parse(await text(getHeapSnapshot()));
  const { node_fields: fields, node_types: types } = snapshot.meta;
  let bytes = 0;
  for (let node = 0; node < nodes.length; node += fields.length) {
    const size = nodes[node + fields.indexOf('self_size')];
    if (types[0][nodes[node]] !== 'code' && size !== THREAD_BUFFER_BYTES) bytes += size;
  }
  return bytes;
}

/**
 * What a member keeps of a departed one expires in steps. UNICAST gives up on the link after 5 s, and forgets the peer at
 * a sweep up to 5 s later. The router keeps the route for 10 s after the last message. A measure taken before all that has
 * ended counts the last visitors, whose number depends on how fast they came.
 */
const EXPIRY_MS = 25_000;

async function survive() {
  const members = await Promise.all(SURVIVORS.map((name, place) => open(name, +firstPort + place)));
  const bytes = [];
  // The first round fills the caches that have a fixed size.
  for (const round of [0, 1]) {
    const [code] = await once(fork(import.meta.filename, [...process.argv.slice(2), round * count]), 'exit');
    if (code !== 0) throw new Error(`The visitors ended with ${code}.`);
    const isAlone = ({ channel }) => channel.view.members.length === SURVIVORS.length;
    const hasSessions = async () =>
      isReplicated && (await new ReplicatedMap(members[0].channel, 'present').size()) > 0;
    while (!members.every(isAlone) || (await hasSessions())) await sleep(100);
    await sleep(EXPIRY_MS);
    bytes.push(await liveData());
  }
  console.log(JSON.stringify({ bytesEach: (bytes[1] - bytes[0]) / count / SURVIVORS.length }));
  await Promise.all(members.map(({ channel }) => channel.close()));
}

await (firstVisitor === undefined ? survive() : joinAndLeaveAll());
