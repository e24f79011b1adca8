// A member that uses messages through each of the channel's interfaces.
import { setTimeout as sleep } from 'node:timers/promises';
import { Channel, Rpc } from 'quorate';
import { serve } from '../../dist/lib/cli/demo/remote.js';
import { payloadOf, read } from './payloads.js';
import { rate } from './rate.js';

/** The size of a state, in chunks and at most in bytes. */
const STATE = { chunks: 20_000, bytes: 64_000_000 };

let channel;
let rpc;
let topic;
let isListening = true;
let chunkBytes = 0;
let sent = 0;
let delivered = 0;

function receive(payload) {
  read(payload);
  delivered++;
}

const state = {
  *get() {
    const chunk = payloadOf(chunkBytes);
    for (let left = chunkBytes && Math.min(STATE.chunks, STATE.bytes / chunkBytes); left > 0; left--)
      yield chunk;
  },
  async set(chunks) {
    for await (const chunk of chunks) receive(chunk);
  },
};

const nextMember = () => {
  const { members } = channel.view;
  return members[(members.findIndex(({ name }) => name === channel.name) + 1) % members.length];
};

/** Deliveries a second, while `send` is called in a loop. */
function deliveries(timing, send) {
  const loop = async (state) => {
    for (; state.running; sent++) await send();
  };
  return rate(timing, 1, loop, () => delivered);
}

function calls(timing, inFlight, call) {
  let answered = 0;
  const loop = async (state) => {
    for (; state.running; answered++) await call();
  };
  return rate(timing, inFlight, loop, () => answered);
}

serve({
  async start(stack, name, properties, size) {
    channel = await Channel.open(stack, { name, properties, state });
    channel.on('message', ({ payload }) => isListening && receive(payload));
    rpc = new Rpc(channel, 'bench', { echo: (value) => value });
    topic = channel.topic('prices');
    topic.subscribe(({ price }) => price >= 0 && delivered++);
    await channel.connect('bench');
    while (channel.view.members.length < size) await sleep(10);
  },

  counts: () => ({ sent, delivered }),

  multicast(timing, bytes) {
    const payload = payloadOf(bytes);
    return deliveries(timing, () => channel.send(payload));
  },

  /** From here on, messages are read in a loop, and not by the listener. */
  iterate() {
    isListening = false;
    void (async () => {
      for await (const { payload } of channel.messages()) receive(payload);
    })();
  },

  publish: (timing) =>
    deliveries(timing, () => topic.publish({ symbol: 'QRT', price: sent, venue: 'north' })),

  unicast(timing, bytes) {
    const [payload, to] = [payloadOf(bytes), nextMember()];
    return deliveries(timing, () => channel.send(payload, { to }));
  },

  call(timing, inFlight, characters) {
    const [value, to] = ['x'.repeat(characters), nextMember()];
    return calls(timing, inFlight, () => rpc.call(to, 'echo', [value]));
  },

  callMany: (timing, inFlight) => calls(timing, inFlight, () => rpc.callMany('echo', [sent])),

  cutState: (bytes) => void (chunkBytes = bytes),

  isYoungest: () => channel.view.members.at(-1).name === channel.name,

  /** Chunks a second. */
  fetchState(timing) {
    const loop = async (state) => {
      while (state.running) await channel.fetchState();
    };
    return rate(timing, 1, loop, () => delivered);
  },
});
