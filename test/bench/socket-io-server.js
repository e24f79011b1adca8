// One Socket.IO server, on Quorate or on Redis. The first server also emits, and holds the clients of the others.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Server } from 'socket.io';
import { serve } from '../../dist/lib/cli/demo/remote.js';
import { replicaWait } from './replica-wait.js';
import { callRate } from './replicated/calls.js';

const PAYLOAD = { from: 'ada', text: 'x'.repeat(100) };

let io;
let port;
/** Resolves once a broadcast is as safe as the system makes it. */
let settled;
let clientCount = 0;
let sent = 0;
/** By the broadcast's number. */
const inFlight = new Map();

async function listen(adapter) {
  const http = createServer();
  io = new Server(http, { adapter });
  io.on('connection', (socket) => socket.join('lobby'));
  await once(http.listen(0, '127.0.0.1'), 'listening');
  ({ port } = http.address());
}

function onArrival(number) {
  const broadcast = inFlight.get(number);
  if (--broadcast.missing > 0) return;
  inFlight.delete(number);
  broadcast.resolve();
}

/** Resolves when every client has it. */
function broadcast() {
  const arrived = new Promise((resolve) => inFlight.set(++sent, { missing: clientCount, resolve }));
  io.to('lobby').emit('chat', sent, PAYLOAD);
  return settled ? Promise.all([arrived, settled()]) : arrived;
}

serve({
  async start(stack, name, properties, size) {
    const [{ Channel }, { createAdapter }] = await Promise.all([
      import('quorate'),
      import('quorate/socket.io'),
    ]);
    const channel = await Channel.open(stack, { name, properties });
    await channel.connect('bench');
    while (channel.view.members.length < size) await sleep(10);
    await listen(createAdapter(channel));
  },

  async startOnRedis(redisPort, waits) {
    const [{ Redis }, { createAdapter }] = await Promise.all([
      import('ioredis'),
      import('@socket.io/redis-adapter'),
    ]);
    const [publisher, subscriber] = [0, 1].map(() => new Redis({ host: '127.0.0.1', port: redisPort }));
    if (waits) settled = replicaWait(() => publisher.wait(1, 0));
    await listen(createAdapter(publisher, subscriber));
    // It is answered after the adapter's subscriptions.
    await subscriber.ping();
  },

  port: () => port,

  async connectClients(ports) {
    const { io: connect } = await import('socket.io-client');
    for (const other of ports) {
      const client = connect(`http://127.0.0.1:${other}`, { transports: ['websocket'] });
      await once(client.on('chat', onArrival), 'connect');
    }
    clientCount = ports.length;
  },

  toClients: (timing, lanes) => callRate(timing, lanes, broadcast),

  /** Of each `burst`, only the last is for a room with clients. A server gets them in order, so it has had all. */
  async toServers(timing, lanes, burst) {
    const bursts = await callRate(timing, lanes, () => {
      for (let count = 1; count < burst; count++) io.to(`user:${count}`).emit('chat', count, PAYLOAD);
      return broadcast();
    });
    return bursts * burst;
  },
});
