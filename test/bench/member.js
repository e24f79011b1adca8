import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Channel, Counter, Rpc } from 'quorate';
import { ObjectService } from 'quorate/objects';
import { serve } from '../../dist/lib/cli/demo/remote.js';
import { rate } from './rate.js';

let channel;
let rpc;
let delivered = 0;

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

serve({
  async start(stack, name, properties, size) {
    channel = await Channel.open(stack, { name, properties });
    channel.on('message', () => delivered++);
    rpc = new Rpc(channel, 'bench', { echo: (value) => value });
    await channel.connect('bench');
    await channel.ready();
    while (channel.view.members.length < size) await sleep(10);
  },

  role: () => channel.status().role,

  async listen(isBare) {
    const server = createServer(
      isBare ? bareHandler : new ObjectService(channel, 'accounts', accounts).handler,
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return server.address().port;
  },

  multicast(timing, bytes) {
    const payload = Buffer.alloc(bytes, 'x');
    const send = async (state) => {
      while (state.running) await channel.send(payload);
    };
    return rate(timing, 1, send, () => delivered);
  },

  roundTrips(timing) {
    const other = channel.view.members.find(({ name }) => name !== channel.name);
    let replies = 0;
    const call = async (state) => {
      for (; state.running; replies++) await rpc.call(other, 'echo', [replies]);
    };
    return rate(timing, 1, call, () => replies);
  },

  async increment(timing, inFlight) {
    const counter = new Counter(channel, `bench-${inFlight}`);
    let acknowledged = 0;
    const add = async (state) => {
      for (; state.running; acknowledged++) await counter.add(1);
    };
    const perSecond = await rate(timing, inFlight, add, () => acknowledged);
    const stored = await counter.get();
    if (stored !== acknowledged) throw new Error(`${acknowledged} increments left the counter at ${stored}`);
    return perSecond;
  },
});
