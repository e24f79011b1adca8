import { formatAddress } from '../../../core/address.js';
import type { ClientConnection, ConnectionEvents, Env } from '../../../core/env.js';
import { QuorateError } from '../../../core/errors.js';
import { NO_BYTES } from '../../../core/message.js';
import { Op, Permission, Status, type EventType } from '../../protocol/codes.js';
import { FrameCutter } from '../../protocol/frames.js';
import { MalformedError } from '../../protocol/jute.js';
import {
  readConnectRequest,
  writeConnectResponse,
  type Acl,
  type ConnectRequest,
  type ConnectResponse,
} from '../../protocol/records.js';
import { permits } from '../../state/acl.js';
import { encodeWriteHeader, writeFlagsOf } from '../../state/commands.js';
import type { CommandQueue } from '../commands/command-queue.js';
import { Credentials } from './credentials.js';
import { LimitError, serverLimits } from '../limits.js';
import { RequestQueue, type Outstanding } from './request-queue.js';
import { Output } from './output.js';
import { Request } from './request.js';
import { ConnectionStats, type Stats } from './stats.js';
import type { Watcher, WatchManager } from '../watch-manager.js';
import type { Settings } from '../../config/settings.js';
import type { Session } from '../../state/machine.js';

/** `held`: nothing more is read until what is in flight has been answered. */
type Phase = 'new' | 'connecting' | 'open' | 'held' | 'closed';

/** What the rest of the server does with a connection's input. */
export interface ConnectionHandler {
  /** The tree has been freed for a snapshot's, and requests wait for that. */
  isRestoring(): boolean;
  /** The answer, if the input begins with a four-letter word in place of a length. */
  answerFourLetterWord(input: FrameCutter): Buffer | 'incomplete' | undefined;
  /** It ends in `finishHandshake`, or by closing the connection. */
  connect(connection: Connection, request: ConnectRequest): void;
  process(request: Request, connection: Connection): void;
  /** The client has been heard from. */
  touch(connection: Connection): void;
  closed(connection: Connection): void;
  /** A fault of ours, after which the server must stop. */
  fail(error: unknown): void;
}

/** What the connections of a server share. */
export interface ConnectionGroup {
  readonly stats: Stats;
  readonly outstanding: Outstanding;
  /** So much is outstanding that a connection with a request in flight must not add another. */
  readonly isSaturated: boolean;
  workSoon(connection: Connection): void;
  remove(connection: Connection): void;
  warn(message: string): void;
}

/** One client's socket: takes its requests while there is room for them, and sends its replies and events. */
export class Connection implements ConnectionEvents, Watcher {
  readonly credentials: Credentials;
  readonly output: Output;
  readonly requests: RequestQueue<Connection>;
  readonly stats: ConnectionStats;
  readonly openedAt: number;
  phase: Phase = 'new';
  activeAt: number;
  /** The session has since been resumed on another connection. */
  hasMoved = false;
  /** A command that creates, attaches or upgrades its session is in flight. */
  awaitsSession = false;
  #session: Session | undefined;
  #header: Buffer | undefined;
  readonly #frames: FrameCutter;
  /** Taken from the stream, and waiting for room. */
  #next: Request | undefined;
  #isPaused = false;

  constructor(
    readonly socket: ClientConnection,
    readonly commands: CommandQueue,
    private readonly settings: Settings,
    private readonly env: Pick<Env, 'clock' | 'random'>,
    private readonly watches: WatchManager,
    private readonly group: ConnectionGroup,
    private readonly handler: ConnectionHandler,
  ) {
    this.credentials = new Credentials(settings, socket, env.random);
    this.output = new Output(socket);
    this.requests = new RequestQueue<Connection>(this, this.output, group.outstanding);
    this.stats = new ConnectionStats(group.stats);
    this.#frames = new FrameCutter(settings.maxFrameBytes);
    this.openedAt = this.activeAt = env.clock.now();
  }

  get session(): Session | undefined {
    return this.#session;
  }

  /** Whether the socket is not being read. Its pings then go unread, so any progress counts as a ping. */
  get isPaused(): boolean {
    return this.#isPaused;
  }

  bind(session: Session): void {
    this.#session = session;
    this.commands.timeoutMs = session.timeoutMs;
    this.#header = undefined;
  }

  /** What precedes each of its writes in the log. */
  get header(): Buffer {
    const { id, attachment } = this.#session as Session;
    return (this.#header ??= encodeWriteHeader(
      id,
      attachment,
      writeFlagsOf(this.settings),
      this.credentials.caller,
    ));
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
    if (this.phase === 'connecting') this.commands.withdraw();
    this.commands.close();
    this.phase = 'closed';
    for (const { query } of this.requests.clear()) if (query) query.withdrawn = true;
    this.group.remove(this);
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
      this.group.warn(`Closed the connection from ${formatAddress(this.socket.remote)}. ${reason}`);
    this.close();
    this.commands.withdraw();
  }

  /** Sends the connect response. Without a session, the reply says that it has expired. */
  finishHandshake(response: ConnectResponse): void {
    writeConnectResponse(this.output.begin(), response);
    this.output.end();
    if (!this.#session) return this.close();
    this.phase = 'open';
    this.group.workSoon(this);
  }

  watch(path: string, kind: number): void {
    const { watches } = this;
    if (this.phase === 'closed') return;
    watches.add(this, path, kind);
    if ((watches.byWatcher.get(this)?.bytes ?? 0) > serverLimits.watchBytes)
      throw new LimitError(`Its watches take more than ${serverLimits.watchBytes} bytes.`);
  }

  hasWatch(path: string, kinds: number): boolean {
    return (this.watches.kindsOf(this, path) & kinds) !== 0;
  }

  removeWatch(path: string, kinds: number): void {
    this.watches.remove(this, path, kinds);
  }

  notify(type: EventType, path: string, acl: Acl, zxid: bigint): void {
    if (this.phase === 'closed' || !permits(acl, Permission.read, this.credentials.caller)) return;
    try {
      this.output.addEvent({ type, path, zxid });
      // Only within a batch is a write applied before the one ahead of it has been answered.
      if (this.requests.writes < 2) this.output.releaseEvents();
      this.group.workSoon(this);
    } catch (error) {
      this.#refuse(error);
    }
  }

  /** Some of its requests have come back from the log. */
  advance(): void {
    try {
      this.#answerInOrder();
      this.group.workSoon(this);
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
      this.commands.endBatch();
      // No `drain` will come if the socket takes it all at once.
      if (this.output.isFull) this.group.workSoon(this);
      this.#flush();
      if (isWaiting !== this.#isPaused) this.socket.setPaused((this.#isPaused = isWaiting));
    } catch (error) {
      this.#refuse(error);
    }
  }

  #answerInOrder(): void {
    if (!this.handler.isRestoring()) this.requests.advance();
  }

  #noteActivity(): void {
    this.activeAt = this.env.clock.now();
    this.handler.touch(this);
  }

  #flush(): void {
    const frames = this.output.flush();
    if (frames > 0) this.stats.sent(frames, this.env.clock.now());
  }

  /** True if it has run out of input. */
  #takeRequests(): boolean {
    if (this.phase === 'new' && !this.#readFirstFrame()) return true;
    if (this.phase === 'held' && this.requests.length === 0) this.phase = 'open';
    while (this.phase !== 'closed') {
      if (!this.#next) {
        const frame = this.#frames.next();
        if (!frame) return true;
        this.#next = new Request(this.credentials.caller, frame, this.activeAt);
        this.stats.received();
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
    const { requests } = this;
    if (this.phase !== 'open' || this.output.isBackedUp || this.handler.isRestoring()) return false;
    if (requests.length === 0) return true;
    return !this.group.isSaturated && !(isWrite && requests.reads > serverLimits.readsAheadOfWrite);
  }

  /** False while too little has arrived. */
  #readFirstFrame(): boolean {
    const answer = this.handler.answerFourLetterWord(this.#frames);
    if (answer === 'incomplete') return false;
    if (answer) {
      this.socket.write([answer]);
      this.close();
      return true;
    }
    const frame = this.#frames.next();
    if (!frame) return false;
    this.stats.received();
    this.phase = 'connecting';
    this.handler.connect(this, readConnectRequest(frame));
    return true;
  }

  #take(request: Request): void {
    const { type } = request;
    if (type === Op.auth || type === Op.sasl) return this.#authenticate(request);
    if (!this.credentials.isSufficient) request.status = Status.saslRequired;
    else if (this.hasMoved) request.status = Status.sessionMoved;
    if (type === Op.closeSession || type === Op.reconfig) this.phase = 'held';
    this.handler.process(request, this);
  }

  /** Clients expect these answers out of turn. */
  #authenticate({ xid, type, body }: Request): void {
    const { credentials } = this;
    if (type === Op.auth) body.int();
    const { status, challenge } =
      type === Op.auth
        ? { status: credentials.authenticate(body.string(), body.buffer() ?? NO_BYTES), challenge: undefined }
        : credentials.saslStep(body.buffer());
    this.#header = undefined;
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
    else this.handler.fail(error);
  }
}
