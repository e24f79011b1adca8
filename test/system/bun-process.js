import { once } from 'node:events';
import { createServer } from 'node:tls';
import { Channel, Client, Counter, ReplicatedMap } from 'quorate';
import { serve } from '../../dist/lib/cli/demo/remote.js';
import { connectSecurely } from '../../dist/lib/runtime/tls.js';

/* One process of bun.test.ts: a member or a client. */

let channel;

serve({
  async start(stack, properties) {
    channel = await Channel.open(stack, { name: properties.members, properties });
    await channel.connect('shop');
  },
  async connect(address, options) {
    channel = await Client.connect(address, { cluster: 'shop', ...options });
  },
  async serveTls(port, { key, cert }) {
    const server = createServer({ key, cert }, (socket) =>
      socket.on('error', () => undefined).write('hello'),
    );
    await once(server.listen(port), 'listening');
  },
  dialTls: async (address, tls) => String(await once(connectSecurely(address, tls), 'data')),
  size: () => channel.view.members.length,
  add: () => new Counter(channel, 'count').add(1),
  async store(text) {
    const map = new ReplicatedMap(channel, 'texts');
    await map.set('text', text);
    return map.get('text');
  },
});
