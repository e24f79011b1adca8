import { closeSync, open, openSync } from 'node:fs';
import { Channel, ReplicatedMap } from 'quorate';
import { serve } from '../../dist/lib/cli/demo/remote.js';

let channel;
let taking;
const taken = [];
const map = () => new ReplicatedMap(channel, 'map');

function takeAll() {
  try {
    for (;;) taken.push(openSync('/dev/null', 'r'));
  } catch (error) {
    if (error.code !== 'EMFILE') throw error;
  }
}

serve({
  async start(stack, name, properties) {
    channel = await Channel.open(stack, { name, properties });
    await channel.connect();
  },

  /** Nobody writes to the FIFO, so these hold all of libuv's threads for good. */
  fillPool(fifo) {
    for (let count = 0; count < 4; count++) open(fifo, 'r', () => {});
  },

  /** As a server under a flood of connections, it can also take each descriptor that comes free. */
  takeDescriptors(keepsTaking = true) {
    takeAll();
    if (keepsTaking) taking = setInterval(takeAll, 1);
  },

  freeDescriptors() {
    clearInterval(taking);
    for (const descriptor of taken.splice(0)) closeSync(descriptor);
  },

  async write(count, bytes = 10) {
    for (let done = 0; done < count; done++)
      await map().set(`key ${await map().size({ timeout: 20_000 })}`, 'x'.repeat(bytes), { timeout: 20_000 });
    return map().size();
  },

  status: () => channel.status(),
  close: () => channel.close(),
});
