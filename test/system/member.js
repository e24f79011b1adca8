import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Channel } from 'quorate';
import { serve } from '../../dist/lib/cli/demo/remote.js';

const SIZES = [10, 100, 1000, 10, 5000, 100, 10, 70_000];
const CHUNK_BYTES = 250_000;

let channel;
/** Each delivered multicast as `sender:number`, and each view as its names. */
const history = [];

let stateChunks = 0;
let stateDigest;

const payloadOf = (number) => Buffer.alloc(SIZES[number % SIZES.length], `${number},`);

/** Made up as it is read, and digested as it arrives, so that the transfer alone needs memory. */
const state = {
  *get() {
    const hash = createHash('md5');
    for (let number = 0; number < stateChunks; number++) {
      const chunk = Buffer.alloc(CHUNK_BYTES, `${number},`);
      hash.update(chunk);
      yield chunk;
    }
    stateDigest = hash.digest('hex');
  },
  async set(chunks) {
    const hash = createHash('md5');
    stateChunks = 0;
    for await (const chunk of chunks) {
      hash.update(chunk);
      stateChunks++;
    }
    stateDigest = hash.digest('hex');
  },
};

async function until(condition) {
  while (!condition()) await sleep(5);
}

serve({
  async start(stack, name, properties, stateBytes = 0) {
    stateChunks = stateBytes / CHUNK_BYTES;
    channel = await Channel.open(stack, { name, properties, state });
    channel.on('view', ({ members }) => history.push(members.map((member) => member.name).join()));
    channel.on('message', ({ sender, payload }) => {
      const number = parseInt(payload.toString('latin1', 0, 10));
      history.push(`${sender.name}:${payload.equals(payloadOf(number)) ? number : 'damaged'}`);
    });
    await channel.connect();
    return channel.status().self.address;
  },

  async viewOf(size) {
    await until(() => channel.view.members.length === size);
    return channel.view.id;
  },

  startSending(count) {
    void (async () => {
      for (let number = 0; number < count; number++) await channel.send(payloadOf(number));
    })();
  },

  async historyUpTo(entries) {
    await until(() => entries.every((entry) => history.includes(entry)));
    return history;
  },

  state: () => ({
    bytes: stateChunks * CHUNK_BYTES,
    digest: stateDigest,
    peakBytes: process.resourceUsage().maxRSS * 1024,
  }),
});
