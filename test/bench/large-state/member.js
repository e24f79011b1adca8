import { monitorEventLoopDelay } from 'node:perf_hooks';
import { Channel, ReplicatedMap } from 'quorate';
import { serve } from '../../../dist/lib/cli/demo/remote.js';
import { retainedBytes } from '../memory.js';
import { snapshotCalls } from '../snapshots.js';
import { timeWrites } from './writer.js';

const KEYS_PER_UPDATE = 200;
const PATIENT = { timeout: 120_000 };

const delays = monitorEventLoopDelay({ resolution: 1 });
let channel;
let map;
let stopWriting;

const valueOf = (number, round, bytes) => `${round}:${number}:`.padEnd(bytes, 'x');

serve({
  async start(stack, name, properties) {
    delays.enable();
    channel = await Channel.open(stack, { name, properties });
    map = new ReplicatedMap(channel, 'large');
    await channel.connect('large');
    await channel.ready(PATIENT);
  },

  status: () => channel.status(),

  async fill(keys, bytes, round) {
    let next = 0;
    async function lane() {
      while (next < keys) {
        const set = [];
        for (; next < keys && set.length < KEYS_PER_UPDATE; next++)
          set.push([`key-${next}`, valueOf(next, round, bytes)]);
        await map.update({ set }, PATIENT);
      }
    }
    await Promise.all([lane(), lane(), lane(), lane()]);
  },

  /** How many keys there are, and how many of every 97th hold what that round wrote. */
  async audit(bytes, round) {
    const size = await map.size(PATIENT);
    let wrong = 0;
    for (let number = 0; number < size; number += 97)
      if (map.peek(`key-${number}`) !== valueOf(number, round, bytes)) wrong++;
    return { size, wrong };
  },

  async snapshot() {
    await map.set('key-0', map.peek('key-0'), PATIENT);
    let bytes = 0;
    for await (const chunk of channel.backup(PATIENT)) bytes += chunk.length;
    return bytes;
  },

  startWriting(keys, bytes) {
    stopWriting = timeWrites(keys, (number) => map.set(`key-${number}`, valueOf(number, 0, bytes), PATIENT));
  },

  stopWriting: () => stopWriting(),

  retainedBytes,
  ...snapshotCalls(() => channel),

  /** Since the last call. */
  longestPauseMs() {
    const longest = delays.max / 1e6;
    delays.reset();
    return longest;
  },
});
