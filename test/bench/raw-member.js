// What Node's sockets do with no protocol, and with the promises that a listener can see: batches have a checksum, and
// each payload is in new memory, which the listener may keep. Nothing is kept for repair, and no send is awaited.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { serve } from '../../dist/lib/cli/demo/remote.js';
import { bufferTraffic } from '../../dist/lib/runtime/buffer-traffic.js';
import { sharedReads, withSharedReads } from '../../dist/lib/runtime/shared-reads.js';
import { BatchReader, ENTRY_PREFIX_BYTES, writeEntryPrefix } from '../../dist/lib/wire/batch.js';
import { FRAME_PREFIX_BYTES, FrameReader, openFrame, sealFrame } from '../../dist/lib/wire/frame.js';
import { closedLoopLatency } from './latency.js';
import { payloadOf, read } from './payloads.js';
import { rate } from './rate.js';

const HOST = '127.0.0.1';
const BATCH_BYTES = 60_000;
const BATCHES_PER_TURN = 8;
const ACK = Buffer.of(0);

let sent = 0;
let delivered = 0;

function deliver(batch) {
  bufferTraffic.add(batch.length);
  const reader = new BatchReader(batch);
  for (let payload; (payload = reader.next()); delivered++) read(payload);
}

// A transport has `listen`, `connect`, and `send`, which resolves when the frames' memory may be used again.

function tcp() {
  let sockets;
  function receive(accepted) {
    const frames = new FrameReader(BATCH_BYTES, 'checksum');
    withSharedReads(accepted, (chunk) => frames.push(chunk, deliver));
  }
  return {
    listen: () => listenFor(receive),
    async connect(ports) {
      sockets = ports.map((port) => connect({ host: HOST, port, noDelay: true }));
      await Promise.all(sockets.map((socket) => once(socket, 'connect')));
    },
    send: (frames) => Promise.all(sockets.map((socket) => writeAll(socket, frames.flat()))),
  };
}

function writeAll(socket, parts) {
  socket.cork();
  for (const part of parts.slice(0, -1)) socket.write(part);
  const written = new Promise((resolve) => socket.write(parts.at(-1), resolve));
  socket.uncork();
  return written;
}

/** Nothing is sent again, so receivers acknowledge, and senders stay within the receive buffer. */
function udp() {
  const socket = createSocket({
    type: 'udp4',
    recvBufferSize: 4 * 2 ** 20,
    lookup: (ip, _options, found) => found(null, ip, 4),
  });
  const peers = new Map();
  let window;
  let perAck;
  let wake;
  socket.on('message', (datagram, { port }) => {
    const peer = peers.get(port);
    if (datagram.length === ACK.length) {
      peer.unacknowledged -= perAck;
      return wake?.();
    }
    deliver(openFrame(datagram, 'checksum'));
    if (++peer.received % perAck === 0) socket.send(ACK, port, HOST);
  });
  return {
    async listen() {
      const listening = once(socket, 'listening');
      socket.bind(0, HOST);
      await listening;
      return socket.address().port;
    },
    connect(ports) {
      for (const port of ports) peers.set(port, { unacknowledged: 0, received: 0 });
      // The system charges about twice a datagram's size.
      window = Math.max(1, Math.floor(socket.getRecvBufferSize() / 2 / BATCH_BYTES / (ports.length + 1)));
      perAck = Math.ceil(window / 4);
    },
    async send(frames) {
      const sends = [];
      for (const frame of frames) {
        for (const [port, peer] of peers) {
          while (peer.unacknowledged >= window) await new Promise((resolve) => (wake = resolve));
          peer.unacknowledged++;
          sends.push(new Promise((resolve) => socket.send(frame, port, HOST, resolve)));
        }
      }
      await Promise.all(sends);
    },
  };
}

/** One connection, on which a byte goes there and back. */
function echo() {
  let socket;
  let answer;
  function answerAll(accepted) {
    const served = withSharedReads(accepted, (chunk) => served.write(chunk));
  }
  return {
    listen: () => listenFor(answerAll),
    async connect([port]) {
      socket = connect({ host: HOST, port, noDelay: true, onread: sharedReads(() => answer()) });
      await once(socket, 'connect');
    },
    call() {
      socket.write(ACK);
      return new Promise((resolve) => (answer = resolve));
    },
  };
}

async function listenFor(accept) {
  const server = createServer({ noDelay: true }, accept);
  await once(server.listen(0, HOST), 'listening');
  return server.address().port;
}

let transport;

serve({
  listen(kind) {
    transport = { tcp, udp, echo }[kind]();
    return transport.listen();
  },

  connect: (ports) => transport.connect(ports),

  multicast(timing, bytes) {
    const payload = payloadOf(bytes);
    const entryBytes = ENTRY_PREFIX_BYTES + bytes;
    const batchBytes = entryBytes * Math.max(1, Math.floor(BATCH_BYTES / entryBytes));
    const batches = Array.from({ length: BATCHES_PER_TURN }, () => Buffer.alloc(batchBytes));
    function nextFrame(batch) {
      for (let at = 0; at < batchBytes; at += entryBytes, sent++)
        batch.set(payload, writeEntryPrefix(batch, at, 0, bytes));
      // A group delivers a member's own messages too.
      deliver(Buffer.from(batch));
      return sealFrame(Buffer.allocUnsafe(FRAME_PREFIX_BYTES), batch, 'checksum');
    }
    async function send(state) {
      while (state.running) {
        await transport.send(batches.map(nextFrame));
        await nextTurn();
      }
    }
    return rate(timing, 1, send, () => delivered);
  },

  counts: () => ({ sent, delivered }),

  roundTrips: (timing) => closedLoopLatency(timing, () => transport.call()),
});
