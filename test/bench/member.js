import { setTimeout as sleep } from 'node:timers/promises';
import { Channel, Counter, Rpc } from 'quorate';
import { serve } from '../../dist/lib/cli/demo/remote.js';

let channel;
let rpc;
let delivered = 0;

/** Runs `work` in `lanes` loops, and returns how fast `progress` grows once the warm-up is over. */
async function rate({ warmUpMs, measureMs }, lanes, work, progress) {
  const state = { running: true };
  const loops = Promise.all(Array.from({ length: lanes }, () => work(state)));
  await sleep(warmUpMs);
  const [before, start] = [progress(), performance.now()];
  await sleep(measureMs);
  const perSecond = ((progress() - before) * 1000) / (performance.now() - start);
  // The others' measurements end a little later, and must not find the machine idle.
  await sleep(200);
  state.running = false;
  await loops;
  return perSecond;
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
