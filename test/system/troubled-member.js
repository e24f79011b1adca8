import { pino } from 'pino';
import { Channel, Client } from 'quorate';
import { serve } from '../../dist/lib/cli/demo/remote.js';

let channel;

const failureOf = ({ code, message }) => `${code} ${message}`;

serve({
  /** Resolves to the member's IP address, or to its error. */
  async start(properties) {
    await channel?.close({ graceful: false });
    channel = await Channel.open('elastic', {
      name: 'A',
      logger: pino({ level: 'silent' }),
      properties: { allow_insecure: true, min_members: 2, ...properties },
    });
    return channel.connect().then(() => channel.status().self.address.host, failureOf);
  },
  whyNotReady: () => channel.status().whyNotReady,
  connectClient: (address) => Client.connect(address).then((client) => client.close(), failureOf),
});
