import { connect } from 'node:net';
import { Queue } from '../../../dist/lib/util/queue.js';
import { Op, Status, Xid } from '../../../dist/lib/zookeeper/protocol/codes.js';
import { FrameCutter } from '../../../dist/lib/zookeeper/protocol/frames.js';
import { JuteWriter } from '../../../dist/lib/zookeeper/protocol/jute.js';
import {
  PASSWORD_BYTES,
  readConnectResponse,
  writeConnectRequest,
} from '../../../dist/lib/zookeeper/protocol/records.js';

const NEW_SESSION = { sessionId: 0n, password: Buffer.alloc(PASSWORD_BYTES), timeoutMs: 40_000 };
const MAX_REPLY_BYTES = 1024 * 1024;
const ZXID_BYTES = 8;

/** All connections read into it, which costs less than a stream's chunks. */
const input = Buffer.alloc(256 * 1024);

export class SessionExpired extends Error {}

/**
 * A connection that leaves most of the machine to the servers: it reads only the header of a reply, needs no
 * promise for a request, and sends the requests of one turn in one write. An error reply or a silent server
 * ends it, and fails every request.
 */
export class Connection {
  /** The server's greeting, with which another connection can resume the session. */
  session;
  notifications = 0;
  #socket;
  #frames = new FrameCutter(MAX_REPLY_BYTES);
  #unsent = new JuteWriter(64 * 1024);
  #callbacks = new Queue();
  /** The xids of the unanswered multis, whose failure shows only in the body. */
  #multis = new Queue();
  #lastSentXid = 0;
  #lastAnsweredXid = 0;
  #failure;

  constructor(port) {
    const onread = {
      buffer: input,
      callback: (length) => this.#receive(Buffer.from(input.subarray(0, length))),
    };
    this.#socket = connect({ host: '127.0.0.1', port, noDelay: true, onread })
      .on('timeout', () => this.#fail(new Error(`The server on port ${port} is silent.`)))
      .on('error', (error) => this.#fail(error))
      .on('close', () => this.#fail(new Error(`The server on port ${port} closed a connection.`)));
  }

  static async open(port, { session = NEW_SESSION, patienceMs = session.timeoutMs } = {}) {
    const connection = new Connection(port);
    await connection.#greet(session, patienceMs);
    return connection;
  }

  get isOpen() {
    return !this.#failure;
  }

  /** `callback` gets an error, or nothing. */
  send(request, callback) {
    if (this.#failure) return callback(this.#failure);
    if (this.#unsent.length === 0) process.nextTick(this.#flush);
    const mark = this.#unsent.beginFrame();
    this.#unsent.int(++this.#lastSentXid).raw(request).endFrame(mark);
    this.#callbacks.push(callback);
    if (request.readInt32BE() === Op.multi) this.#multis.push(this.#lastSentXid);
  }

  call(request) {
    return new Promise((resolve, reject) =>
      this.send(request, (error) => (error ? reject(error) : resolve())),
    );
  }

  async #greet(session, patienceMs) {
    const mark = this.#unsent.beginFrame();
    writeConnectRequest(this.#unsent, { ...session, lastZxidSeen: 0n, readOnly: false });
    this.#unsent.endFrame(mark);
    this.#flush();
    this.#socket.setTimeout(patienceMs);
    await new Promise((resolve, reject) =>
      this.#callbacks.push((error) => (error ? reject(error) : resolve())),
    );
    this.#socket.setTimeout(this.session.timeoutMs);
  }

  #flush = () => this.#socket.write(this.#unsent.take());

  #receive(chunk) {
    this.#frames.push(chunk);
    try {
      for (let frame; (frame = this.#frames.next());) {
        if (this.session) this.#readReply(frame);
        else this.#readGreeting(frame);
      }
    } catch (error) {
      this.#fail(error);
    }
  }

  #readGreeting(frame) {
    this.session = readConnectResponse(frame);
    if (this.session.timeoutMs <= 0) throw new SessionExpired('The session has expired.');
    this.#callbacks.shift()();
  }

  #readReply(frame) {
    const xid = frame.int();
    if (xid === Xid.event) return void this.notifications++;
    frame.skip(ZXID_BYTES);
    const status = frame.int();
    if (xid !== ++this.#lastAnsweredXid) throw new Error(`Reply ${xid} came out of turn.`);
    if (status !== Status.ok) throw new Error(`Request ${xid} got the error reply ${status}.`);
    if (this.#multis.at(0) === xid && this.#multis.shift() && frame.int() === Op.error)
      throw new Error(`The multi ${xid} failed.`);
    this.#callbacks.shift()();
  }

  #fail(error) {
    this.#failure ??= error;
    this.#socket.destroy();
    while (this.#callbacks.length > 0) this.#callbacks.shift()(this.#failure);
  }
}
