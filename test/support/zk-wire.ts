import { realEnv } from '../../lib/runtime/env.js';
import { Op, Status, Xid } from '../../lib/zookeeper/protocol/codes.js';
import { FrameCutter } from '../../lib/zookeeper/protocol/frames.js';
import { JuteWriter } from '../../lib/zookeeper/protocol/jute.js';
import {
  PASSWORD_BYTES,
  readConnectResponse,
  writeConnectRequest,
} from '../../lib/zookeeper/protocol/records.js';
import { REPLIES, REQUESTS } from './zk-bodies.js';

const FIXED_XIDS = {
  ping: Xid.ping,
  auth: Xid.auth,
  setWatches: Xid.setWatches,
  setWatches2: Xid.setWatches,
};

/**
 * One connection to a ZooKeeper server. It never pings, retries or reconnects. A request is like
 * `{ op: 'getData', path: '/a', watch: true }`, and its reply like `{ op, xid, zxid, status, data, stat }`.
 * A request that the connection does not outlive gets `{ op, status: Status.connectionLoss }`.
 */
export class ZkWire {
  /** Replies and events, in the order of their arrival. An event is `{ op: 'event', zxid, type, state, path }`. */
  arrivals = [];
  /** The server's answer to `greet`. */
  session;
  lastZxidSeen = 0n;
  isClosed = false;
  #ending = deferred();
  /** Resolves once either side has closed the connection. */
  closed = this.#ending.promise;
  #connection;
  #frames = new FrameCutter(2 ** 30);
  #greeting;
  #unanswered = [];
  #lastXid = 0;

  constructor(address, { env = realEnv(), tls = undefined } = {}) {
    const events = { data: (chunk) => this.#receive(chunk), drain() {}, closed: () => this.#end() };
    this.#connection = env.network.connect(address, events, tls);
  }

  /**
   * Connects and greets. To resume a session, pass the `session` of an earlier connection and perhaps its
   * `lastZxidSeen`. The new `session` is undefined if the server hung up, and has `timeoutMs` 0 if it expired.
   */
  static async open(address, { env, tls, ...greeting } = {}) {
    const wire = new ZkWire(address, { env, tls });
    await wire.greet(greeting);
    return wire;
  }

  get events() {
    return this.arrivals.filter(({ op }) => op === 'event');
  }

  /** An explicit `readOnly: undefined` leaves that byte out, as old clients do. */
  greet(fields = {}) {
    const fresh = {
      lastZxidSeen: 0n,
      timeoutMs: 60_000,
      sessionId: 0n,
      password: Buffer.alloc(PASSWORD_BYTES),
    };
    const request = { ...fresh, readOnly: false, ...fields };
    this.lastZxidSeen = request.lastZxidSeen;
    this.#greeting = deferred();
    this.write(frame((writer) => writeConnectRequest(writer, request)));
    return Promise.race([this.#greeting.promise, this.closed]);
  }

  /** Sends at once, whether or not earlier requests have been answered. A numeric `op` takes a raw `body`. */
  send(request) {
    return this.pipeline([request])[0];
  }

  /** Sends all in one write, and returns a promise for each. */
  pipeline(requests) {
    const calls = requests.map((request) => ({
      ...deferred(),
      request,
      xid: FIXED_XIDS[request.op] ?? ++this.#lastXid,
    }));
    this.#unanswered.push(...calls);
    if (this.isClosed) this.#end();
    else this.#connection.write(calls.map(({ xid, request }) => encode(xid, request)));
    return calls.map(({ promise }) => promise);
  }

  /** As `send`, but any status other than ok rejects. */
  async ok(request) {
    const reply = await this.send(request);
    if (reply.status === Status.ok) return reply;
    throw new Error(`${request.op} ${request.path ?? ''} gave status ${reply.status}.`);
  }

  write(bytes) {
    if (!this.isClosed) this.#connection.write([bytes]);
  }

  /** Drops the connection, and leaves the session open. */
  close() {
    if (!this.isClosed) this.#connection.close();
    this.#end();
  }

  #receive(chunk) {
    this.#frames.push(chunk);
    for (let reader; (reader = this.#frames.next());) {
      if (this.session) this.#read(reader);
      else this.#greeting.resolve((this.session = readConnectResponse(reader)));
      if (reader.remaining > 0)
        throw new Error(`A frame from the server has ${reader.remaining} bytes too many.`);
    }
  }

  #read(reader) {
    const header = { xid: reader.int(), zxid: reader.long(), status: reader.int() };
    if (header.xid === Xid.event) {
      const event = { type: reader.int(), state: reader.int(), path: reader.string() };
      this.arrivals.push({ op: 'event', ...header, ...event });
      return;
    }
    // Only a reply with a fixed xid may overtake others.
    const place = this.#unanswered.findIndex(({ xid }) => (header.xid < 0 ? xid === header.xid : xid > 0));
    if (this.#unanswered[place]?.xid !== header.xid) throw new Error(`Reply ${header.xid} is out of turn.`);
    const [{ request, resolve }] = this.#unanswered.splice(place, 1);
    const body =
      header.status === Status.ok || request.op === 'sasl' ? REPLIES[request.op]?.(reader) : undefined;
    const reply = { op: request.op, ...header, ...body };
    if (header.zxid > this.lastZxidSeen) this.lastZxidSeen = header.zxid;
    this.arrivals.push(reply);
    resolve(reply);
  }

  #end() {
    this.isClosed = true;
    for (const { request, resolve } of this.#unanswered.splice(0))
      resolve({ op: request.op, status: Status.connectionLoss });
    this.#ending.resolve();
  }
}

/** Resolves to all that the server said before it hung up, or before `timeoutMs` ran out. That may be nothing. */
export function fourLetterWord(address, word, { env = realEnv(), tls = undefined, timeoutMs = 30_000 } = {}) {
  return new Promise((resolve) => {
    const chunks = [];
    const finish = () => {
      timer.cancel();
      resolve(Buffer.concat(chunks).toString());
    };
    const timer = env.clock.after(timeoutMs, () => {
      connection.close();
      finish();
    });
    const events = { data: (chunk) => chunks.push(Buffer.from(chunk)), drain() {}, closed: finish };
    const connection = env.network.connect(address, events, tls);
    connection.write([Buffer.from(word)]);
  });
}

const encode = (xid, request) =>
  frame((writer) => {
    if (typeof request.op === 'string') REQUESTS[request.op](writer.int(xid).int(Op[request.op]), request);
    else
      writer
        .int(xid)
        .int(request.op)
        .raw(request.body ?? Buffer.alloc(0));
  });

function frame(write) {
  const writer = new JuteWriter(128);
  const mark = writer.beginFrame();
  write(writer);
  return writer.endFrame(mark).take();
}

function deferred() {
  let resolve;
  const promise = new Promise((settle) => (resolve = settle));
  return { promise, resolve };
}
