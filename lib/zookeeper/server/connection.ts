import { formatAddress } from '../../core/address.js';
import type { ClientConnection, ConnectionEvents } from '../../core/env.js';
import { QuorateError } from '../../core/errors.js';
import { NO_BYTES } from '../../core/message.js';
import type { Call } from '../../core/services/replication.js';
import { Op, Permission, Status, SYNC_CONNECTED, Xid, type EventType } from '../protocol/codes.js';
import { FrameCutter } from '../protocol/frames.js';
import { MalformedError } from '../protocol/jute.js';
import { readConnectRequest, writeConnectResponse, type Acl, type Greeting } from '../protocol/records.js';
import { permits } from '../state/acl.js';
import { writeHead } from '../state/commands.js';
import { CommandQueue } from './command-queue.js';
import { Credentials } from './credentials.js';
import { LimitError, serverLimits } from './limits.js';
import { RequestOrder } from './order.js';
import { Output } from './output.js';
import { Request } from './request.js';
import type { Service } from './service.js';
import type { Attachment } from './sessions.js';
import { TrafficMeter } from './traffic.js';
import type { Watcher } from './watches.js';
import { answerWord } from './words.js';

/** `held`: nothing more is read until what is in flight has been answered. */
type Phase = 'new' | 'greeting' | 'open' | 'held' | 'closed';

/** One client's socket: takes its requests while there is room for them, and sends its replies and events. */
export class Connection implements ConnectionEvents, Watcher {
  readonly credentials: Credentials;
  readonly output: Output;
  readonly order: RequestOrder;
  readonly commands: CommandQueue;
  readonly traffic: TrafficMeter;
  readonly openedAt: number;
  phase: Phase = 'new';
  activeAt: number;
  /** The session has since been resumed on another connection. */
  hasMoved = false;
  /** The call that creates, attaches or upgrades its session, while that is in flight. */
  sessionCall: Call | undefined;
  #session: Attachment | undefined;
  #head: Buffer | undefined;
  readonly #frames: FrameCutter;
  /** Taken from the stream, and waiting for room. */
  #next: Request | undefined;
  #isPaused = false;

  constructor(
    readonly service: Service,
    readonly socket: ClientConnection,
  ) {
    const { settings, env } = service;
    this.credentials = new Credentials(settings, socket, env.random);
    this.output = new Output(socket);
    this.order = new RequestOrder(this.output, service.load);
    this.commands = new CommandQueue(service.replication, service.fences, env.clock);
    this.traffic = new TrafficMeter(service.traffic);
    this.#frames = new FrameCutter(settings.maxFrameBytes);
    this.openedAt = this.activeAt = env.clock.now();
  }

  get session(): Attachment | undefined {
    return this.#session;
  }

  /** Its pings then go unread, so progress stands in for them. */
  get isPaused(): boolean {
    return this.#isPaused;
  }

  bind(session: Attachment): void {
    this.#session = session;
    this.commands.timeoutMs = session.timeoutMs;
    this.#head = undefined;
  }

  /** What stands before each of its writes in the log. */
  get head(): Buffer {
    const { id, attachment } = this.#session as Attachment;
    return (this.#head ??= writeHead(id, attachment, this.service.rules, this.credentials.caller));
  }

  data(chunk: Buffer): void {
    this.#frames.push(chunk);
    this.#noteActivity();
    this.work();
  }

  drain(): void {
    this.output.drained();
    if (this.#isPaused) this.#noteActivity();
    this.work();
  }

  /** Writes that the client sent just before it went still take effect, as they would have a moment earlier. */
  closed(): void {
    if (this.phase === 'closed') return;
    if (this.phase === 'greeting') this.commands.withdraw();
    this.commands.close();
    this.phase = 'closed';
    for (const request of this.order.clear()) if (!request.isWrite) request.withdrawn = true;
    this.service.clients.forget(this);
  }

  /** Sends what has been answered, and hangs up. */
  close(): void {
    if (this.phase === 'closed') return;
    this.#flush();
    this.socket.close();
    this.closed();
  }

  /** One write may be lost, so none that came after it may go out: a client's writes must never have a gap. */
  abort(reason?: string): void {
    if (reason !== undefined && this.phase !== 'closed')
      this.service.complain(`Closed the connection from ${formatAddress(this.socket.remote)}. ${reason}`);
    this.close();
    this.commands.withdraw();
  }

  /** Ends the handshake. Without a session, the reply says that it has expired. */
  welcome(greeting: Greeting): void {
    writeConnectResponse(this.output.begin(), greeting);
    this.output.end();
    if (!this.#session) return this.close();
    this.phase = 'open';
    this.service.clients.workSoon(this);
  }

  watch(path: string, kind: number): void {
    const { watches } = this.service;
    if (this.phase === 'closed') return;
    watches.add(this, path, kind);
    if ((watches.byWatcher.get(this)?.bytes ?? 0) > serverLimits.watchBytes)
      throw new LimitError(`Its watches take more than ${serverLimits.watchBytes} bytes.`);
  }

  notify(type: EventType, path: string, acl: Acl, zxid = this.service.machine.tree.zxid): void {
    if (this.phase === 'closed' || !permits(acl, Permission.read, this.credentials.caller)) return;
    try {
      const event = this.output.begin(Xid.event).long(zxid).int(Status.ok);
      event.int(type).int(SYNC_CONNECTED).string(path);
      this.output.end();
      this.service.clients.workSoon(this);
    } catch (error) {
      this.#refuse(error);
    }
  }

  /** One of its requests has come back from the log. */
  advance(): void {
    try {
      this.#answerInOrder();
      this.service.clients.workSoon(this);
    } catch (error) {
      this.#refuse(error);
    }
  }

  /** Does all that can be done now, and reads on only if nothing that has arrived is left waiting. */
  work(): void {
    if (this.phase === 'closed') return;
    try {
      this.#answerInOrder();
      const isWaiting = !this.#takeRequests();
      // No `drain` will come if the socket takes it all at once.
      if (this.output.isFull) this.service.clients.workSoon(this);
      this.#flush();
      if (isWaiting !== this.#isPaused) this.socket.setPaused((this.#isPaused = isWaiting));
    } catch (error) {
      this.#refuse(error);
    }
  }

  #answerInOrder(): void {
    if (!this.service.isRestoring) this.order.advance();
  }

  #noteActivity(): void {
    this.activeAt = this.service.env.clock.now();
    this.service.sessions.touch(this);
  }

  #flush(): void {
    const frames = this.output.flush();
    if (frames > 0) this.traffic.sent(frames, this.service.env.clock.now());
  }

  /** True if it has run out of input. */
  #takeRequests(): boolean {
    if (this.phase === 'new' && !this.#greet()) return true;
    if (this.phase === 'held' && this.order.length === 0) this.phase = 'open';
    while (this.phase !== 'closed') {
      if (!this.#next) {
        const frame = this.#frames.next();
        if (!frame) return true;
        this.#next = new Request(this, frame, this.activeAt);
        this.traffic.received();
      }
      const request = this.#next;
      if (!this.#hasRoomFor(request)) return false;
      this.#next = undefined;
      if (this.#isPaused) this.#noteActivity();
      this.#take(request);
    }
    return true;
  }

  /** A connection with nothing in flight is never throttled, so that none can be starved by the others. */
  #hasRoomFor({ isWrite }: Request): boolean {
    const { order } = this;
    if (this.phase !== 'open' || this.output.isBackedUp || this.service.isRestoring) return false;
    if (order.length === 0) return true;
    return !this.service.isSaturated && !(isWrite && order.reads > serverLimits.readsAheadOfWrite);
  }

  /** False while too little has arrived. */
  #greet(): boolean {
    const answer = answerWord(this.#frames, this.service);
    if (answer === 'incomplete') return false;
    if (answer) {
      this.socket.write([answer]);
      this.close();
      return true;
    }
    const frame = this.#frames.next();
    if (!frame) return false;
    this.traffic.received();
    this.phase = 'greeting';
    this.service.sessions.greet(this, readConnectRequest(frame));
    return true;
  }

  #take(request: Request): void {
    const { type } = request;
    if (type === Op.auth || type === Op.sasl) return this.#authenticate(request);
    if (!this.credentials.isSufficient) request.verdict = Status.saslRequired;
    else if (this.hasMoved) request.verdict = Status.sessionMoved;
    if (type === Op.closeSession || type === Op.reconfig) this.phase = 'held';
    this.service.process(request);
  }

  /** Clients expect these answers out of turn. */
  #authenticate({ xid, type, body }: Request): void {
    const { credentials } = this;
    if (type === Op.auth) body.int();
    const { status, challenge } =
      type === Op.auth
        ? { status: credentials.authenticate(body.string(), body.buffer() ?? NO_BYTES), challenge: undefined }
        : credentials.saslStep(body.buffer());
    this.#head = undefined;
    const reply = this.output.begin(xid).long(0n).int(status);
    if (challenge !== undefined) reply.buffer(challenge);
    this.output.end();
    if (status !== Status.ok) this.abort('It failed to authenticate.');
  }

  /** What a client can cause closes its connection. Anything else is a fault of ours, and stops the server. */
  #refuse(error: unknown): void {
    const isOverload = error instanceof QuorateError && error.code === 'OVERLOADED';
    if (error instanceof MalformedError || error instanceof LimitError || isOverload)
      this.abort(error.message);
    else this.service.fail(error);
  }
}
