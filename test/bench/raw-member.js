// What Node's sockets do with no protocol: messages are framed by their length, batched, and handed to a listener.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { serve } from '../../dist/lib/cli/demo/remote.js';
import { BufferView } from '../../dist/lib/util/buffer-view.js';
import { closedLoopLatency } from './latency.js';
import { rate } from './rate.js';

const LENGTH_BYTES = 2;
const BATCH_BYTES = 64 * 1024;

let sockets;
let sent = 0;
let delivered = 0;

const listener = () => delivered++;

const endOfFrame = (bytes, at) =>
  at + LENGTH_BYTES > bytes.length ? Infinity : at + LENGTH_BYTES + bytes.readUInt16BE(at);

/** Returns the start of an unfinished frame. */
function deliverFrames(bytes) {
  const { buffer, byteOffset } = bytes;
  let at = 0;
  for (let end; (end = endOfFrame(bytes, at)) <= bytes.length; at = end)
    listener(new BufferView(buffer, byteOffset + at + LENGTH_BYTES, end - at - LENGTH_BYTES));
  return bytes.subarray(at);
}

function receive(socket) {
  let unfinished = Buffer.alloc(0);
  socket.on('data', (chunk) => {
    // Only the frame that straddles two reads is copied.
    while (unfinished.length > 0 && chunk.length > 0) {
      const lacking = unfinished.length < LENGTH_BYTES ? 1 : endOfFrame(unfinished, 0) - unfinished.length;
      unfinished = deliverFrames(Buffer.concat([unfinished, chunk.subarray(0, lacking)]));
      chunk = chunk.subarray(lacking);
    }
    if (chunk.length > 0) unfinished = deliverFrames(chunk);
  });
}

const echo = (socket) => socket.on('data', (chunk) => socket.write(chunk));

const write = (socket, bytes) => new Promise((resolve) => socket.write(bytes, resolve));

serve({
  async listen(echoes) {
    const server = createServer({ noDelay: true }, echoes ? echo : receive);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return server.address().port;
  },

  async connect(ports) {
    sockets = ports.map((port) => connect({ host: '127.0.0.1', port, noDelay: true }));
    await Promise.all(sockets.map((socket) => once(socket, 'connect')));
  },

  multicast(timing, bytes) {
    const payload = Buffer.alloc(bytes, 'x');
    const frameBytes = LENGTH_BYTES + bytes;
    const batch = Buffer.alloc(BATCH_BYTES - (BATCH_BYTES % frameBytes));
    async function send(state) {
      while (state.running) {
        for (let at = 0; at < batch.length; at += frameBytes, sent++) {
          batch.set(payload, batch.writeUInt16BE(bytes, at));
          // A group delivers a member's own messages too, so the ceiling counts them.
          listener(payload);
        }
        await Promise.all(sockets.map((socket) => write(socket, batch)));
        await nextTurn();
      }
    }
    return rate(timing, 1, send, () => delivered);
  },

  counts: () => ({ sent, delivered }),

  roundTrips(timing) {
    const [socket] = sockets;
    const request = Buffer.from('x');
    let answer;
    socket.on('data', () => answer());
    return closedLoopLatency(timing, () => {
      socket.write(request);
      return new Promise((resolve) => (answer = resolve));
    });
  },
});
