// The least that a replicated log does in Node: a promise for each call, checksummed batches, a synced write at each of
// three processes, and a majority's acknowledgement. The first member leads for good. There are no sessions, timeouts,
// snapshots or limits, and the log is a ring in one file.
import { once } from 'node:events';
import { constants, openSync, writeFileSync, writev } from 'node:fs';
import { connect, createServer } from 'node:net';
import { serve } from '../../dist/lib/cli/demo/remote.js';
import {
  FRAME_PREFIX_BYTES,
  FrameReader,
  MAX_FRAME_BODY_BYTES,
  sealFrame,
} from '../../dist/lib/wire/frame.js';
import { rate } from './rate.js';
import { KEYS, randomBelow, VALUES } from './replicated/data.js';

const HOST = '127.0.0.1';
const LOG_BYTES = 16 * 2 ** 20;
const BATCH_BYTES = 60_000;
const MAX_COMMAND_BYTES = 512;
/** A message is one of these (u8), a count of batches (u32), and perhaps a batch. */
const Kind = { append: 0, stored: 1, forward: 2 };
const HEAD_BYTES = 5;
/** A batch is the place of the member that made it (u8), and its commands. */
const Operation = { add: 0, set: 1 };

let place;
let file;
const sockets = [];

const map = new Map();
let counter = 0;
/** The batches that are not applied yet, and the `resolve` of this member's calls, by batch. */
const [unapplied, waiting] = [[], []];
let applied = 0;
/** How many batches each member has on disk. Only the leader knows those of the others. */
const stored = [0, 0, 0];

function send(socket, kind, count, batch) {
  const head = Buffer.allocUnsafe(FRAME_PREFIX_BYTES + HEAD_BYTES);
  head.writeUInt32LE(count, head.writeUInt8(kind, FRAME_PREFIX_BYTES));
  socket.cork();
  for (const part of sealFrame(head, batch)) socket.write(part);
  socket.uncork();
}

function applyUpTo(committed) {
  for (; applied < committed; applied++) {
    const batch = unapplied.shift();
    const calls = batch[0] === place ? waiting.shift() : undefined;
    for (let at = 1, number = 0; at < batch.length; number++) {
      if (batch[at] === Operation.add) {
        counter += batch.readDoubleLE(at + 1);
        at += 9;
      } else {
        const keyEnd = at + 3 + batch[at + 1];
        const end = keyEnd + batch[at + 2];
        map.set(batch.toString('utf8', at + 3, keyEnd), batch.toString('utf8', keyEnd, end));
        at = end;
      }
      calls?.[number](counter);
    }
  }
}

function onStored(member, count) {
  if (place !== 0) return send(sockets[0], Kind.stored, count);
  stored[member] = count;
  const committed = stored.toSorted((a, b) => a - b)[1];
  if (committed <= applied) return;
  const forwarded = unapplied.slice(0, committed - applied).find((batch) => batch[0] !== 0);
  // Otherwise the followers hear of the commit with the next batch.
  if (forwarded) send(sockets[forwarded[0] - 1], Kind.append, committed);
  applyUpTo(committed);
}

let unwritten = [];
let isWriting = false;
let [position, written] = [0, 0];

function write() {
  const batches = unwritten;
  isWriting = batches.length > 0;
  if (!isWriting) return;
  unwritten = [];
  writev(file, batches, position, (error, bytes) => {
    if (error) throw error;
    position = (position + bytes) % LOG_BYTES;
    onStored(place, (written += batches.length));
    write();
  });
}

function append(batch) {
  if (place === 0) for (const socket of sockets) send(socket, Kind.append, applied, batch);
  unapplied.push(batch);
  unwritten.push(batch);
  if (!isWriting) write();
}

function attach(socket, member) {
  const frames = new FrameReader(MAX_FRAME_BODY_BYTES);
  function receive(message) {
    const count = message.readUInt32LE(1);
    if (message[0] === Kind.stored) return onStored(member, count);
    if (message.length > HEAD_BYTES) append(message.subarray(HEAD_BYTES));
    if (message[0] === Kind.append) applyUpTo(count);
  }
  // A member that is ended resets its connections.
  sockets.push(socket.on('data', (chunk) => frames.push(chunk, receive)).on('error', () => undefined));
}

const open = Buffer.allocUnsafe(BATCH_BYTES + MAX_COMMAND_BYTES);
let end = 1;
let calls = [];

function seal() {
  if (calls.length === 0) return;
  open[0] = place;
  const batch = Buffer.from(open.subarray(0, end));
  waiting.push(calls);
  [end, calls] = [1, []];
  if (place === 0) append(batch);
  else send(sockets[0], Kind.forward, 0, batch);
}

function enqueue(resolve) {
  if (calls.push(resolve) === 1) setImmediate(seal);
  if (end > BATCH_BYTES) seal();
}

function add(delta) {
  open[end] = Operation.add;
  end = open.writeDoubleLE(delta, end + 1);
  return new Promise(enqueue);
}

function set(key, value) {
  open[end] = Operation.set;
  const keyBytes = (open[end + 1] = open.write(key, end + 3));
  const valueBytes = (open[end + 2] = open.write(JSON.stringify(value), end + 3 + keyBytes));
  end += 3 + keyBytes + valueBytes;
  return new Promise(enqueue);
}

function callRate(timing, inFlight, call) {
  let ended = 0;
  const repeat = async (state) => {
    for (; state.running; ended++) await call();
  };
  return rate(timing, inFlight, repeat, () => ended);
}

serve({
  /** Members start one by one. The leader resolves to its port, which the others are given. */
  async start(ownPlace, path, port) {
    place = ownPlace;
    writeFileSync(path, Buffer.alloc(LOG_BYTES), { flush: true });
    file = openSync(path, constants.O_RDWR | constants.O_DSYNC);
    if (place > 0) {
      attach(connect({ host: HOST, port, noDelay: true }), 0);
      await once(sockets[0], 'connect');
      return port;
    }
    const server = createServer({ noDelay: true }, (socket) => attach(socket, sockets.length + 1));
    await once(server.listen(0, HOST), 'listening');
    return server.address().port;
  },

  role: () => (place === 0 ? 'leader' : 'follower'),

  increment: (timing, inFlight) => callRate(timing, inFlight, () => add(1)),

  setRandomKeys(timing, inFlight, count) {
    const keys = Array.from({ length: count }, (_, number) => KEYS.short(number));
    const values = VALUES.text(100);
    let stamp = 0;
    return callRate(timing, inFlight, () => set(keys[randomBelow(count)], values.make(++stamp)));
  },
});
