import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Channel, Counter, ReplicatedMap, Rpc } from 'quorate';
import { ObjectService } from 'quorate/objects';
import { serve } from '../../dist/lib/cli/demo/remote.js';
import { closedLoopLatency, openLoopLatency } from './latency.js';
import { retainedBytes } from './memory.js';
import { payloadOf, read } from './payloads.js';
import { rate } from './rate.js';
import { snapshotCalls } from './snapshots.js';

const KEYS_PER_UPDATE = 200;
const UPDATES_IN_FLIGHT = 8;

let channel;
let rpc;
let sent = 0;
let delivered = 0;
let mapValues = 0;

/** Never the same twice, since a map does nothing for a value that it has already. */
const nextValue = () => `${mapValues++}`.padEnd(100, 'x');

function receive({ payload }) {
  read(payload);
  delivered++;
}

const randomKey = (keys) => `key-${Math.floor(Math.random() * keys)}`;

const accounts = {
  initial: () => ({ balance: 0 }),
  reads: { balance: (account) => account.balance },
  updates: { deposit: (account, amount) => (account.balance += amount) },
};

/** The least that a JSON endpoint does. */
function bareHandler(request, response) {
  let body = '';
  request
    .on('data', (chunk) => (body += chunk))
    .on('end', () => {
      response.setHeader('content-type', 'application/json');
      response.end(JSON.stringify({ status: 'bare', result: JSON.parse(body).handle }));
    });
}

/** Runs `load` on a counter, and checks that the counter grew by what `load` says was acknowledged. */
async function onCounter(load) {
  const counter = new Counter(channel, 'bench');
  const before = await counter.get();
  const { result, acknowledged } = await load(counter);
  const added = (await counter.get()) - before;
  if (added !== acknowledged) throw new Error(`${acknowledged} increments added ${added} to the counter.`);
  return result;
}

serve({
  async start(stack, name, properties, size) {
    channel = await Channel.open(stack, { name, properties });
    channel.on('message', receive);
    rpc = new Rpc(channel, 'bench', { echo: (value) => value });
    await channel.connect('bench');
    await channel.ready();
    while (channel.view.members.length < size) await sleep(10);
  },

  role: () => channel.status().role,

  term: () => channel.status().term,

  write: () => new Counter(channel, 'bench').add(1),

  async listen(isBare) {
    const server = createServer(
      isBare ? bareHandler : new ObjectService(channel, 'accounts', accounts).handler,
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return server.address().port;
  },

  multicast(timing, bytes) {
    const payload = payloadOf(bytes);
    const send = async (state) => {
      for (; state.running; sent++) await channel.send(payload);
    };
    return rate(timing, 1, send, () => delivered);
  },

  counts: () => ({ sent, delivered }),

  roundTrips(timing) {
    const other = channel.view.members.find(({ name }) => name !== channel.name);
    let calls = 0;
    return closedLoopLatency(timing, () => rpc.call(other, 'echo', [calls++]));
  },

  increment: (timing, inFlight) =>
    onCounter(async (counter) => {
      let acknowledged = 0;
      const add = async (state) => {
        for (; state.running; acknowledged++) await counter.add(1);
      };
      const result = await rate(timing, inFlight, add, () => acknowledged);
      return { result, acknowledged };
    }),

  incrementSteadily: (timing, perSecond) =>
    onCounter(async (counter) => {
      let calls = 0;
      const result = await openLoopLatency(timing, perSecond, () => {
        calls++;
        return counter.add(1);
      });
      return { result, acknowledged: calls };
    }),

  async fillMap(from, to) {
    const map = new ReplicatedMap(channel, 'bench');
    let next = from;
    const fill = async () => {
      while (next < to) {
        const length = Math.min(KEYS_PER_UPDATE, to - next);
        await map.update({ set: Array.from({ length }, () => [`key-${next++}`, nextValue()]) });
      }
    };
    await Promise.all(Array.from({ length: UPDATES_IN_FLIGHT }, fill));
  },

  mapSize: () => new ReplicatedMap(channel, 'bench').size(),

  readMap(timing, inFlight, keys) {
    const map = new ReplicatedMap(channel, 'bench');
    let reads = 0;
    const read = async (state) => {
      for (; state.running; reads++) await map.get(randomKey(keys));
    };
    return rate(timing, inFlight, read, () => reads);
  },

  async writeMap(writes, inFlight, keys) {
    const map = new ReplicatedMap(channel, 'bench');
    let begun = 0;
    const write = async () => {
      while (begun++ < writes) await map.set(randomKey(keys), nextValue());
    };
    await Promise.all(Array.from({ length: inFlight }, write));
  },

  retainedBytes,

  ...snapshotCalls(() => channel),
});
