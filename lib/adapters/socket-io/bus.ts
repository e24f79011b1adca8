import type { Buffer } from 'node:buffer';
import { messageOf, QuorateError, type ErrorCode } from '../../core/errors.js';
import { Rpc, type Channel, type Member, type View } from '../../index.js';
import { clearTimeout, performance, queueMicrotask, setTimeout } from '../../util/real-time.js';
import { MessageTopic } from './message-topic.js';
import { codec, decode, encode } from './protocol/codec.js';
import type { Broadcast, Claim, Command, Message, Query, SavedSession } from './protocol/messages.js';
import { History } from './recovery/history.js';
import type { Position, Replay } from './recovery/session.js';
import { answerWith, PendingRequest, type Answer, type RequestListener } from './requests.js';
import { Roster } from './roster.js';

/** One namespace of one Socket.IO server. */
export interface Endpoint {
  readonly nsp: { readonly name: string };
  onBroadcast(broadcast: Broadcast): void;
  onCommand(command: Command): void;
  /** Returns how many values it gives, now or later. */
  onQuery(query: Query, give: (value: unknown) => void): number;
  /** The client of that session is reconnecting, here or elsewhere. */
  onClaim(pid: string): void;
  /** Its clients may have missed a broadcast. */
  onGap(): void;
}

interface Methods {
  /** Asks these members for a hello. At a member with no adapter, the call fails at once. */
  probe(ids: string[]): void;
  answer(id: number, from: string, part: Answer): void;
  /** Resolves to an encoded `Replay`. */
  replay(position: Position, offset: string, timeoutMs: number): Promise<Buffer | undefined>;
}

const RETRY_MS = 100;
const WARNING_INTERVAL_MS = 10_000;
const NO_ENDPOINTS: readonly Endpoint[] = [];

/** Connects the adapters of one channel to each other, and to those of the other members. */
export class Bus {
  readonly history = new History(
    () => this.#roster.unknown.length === 0,
    () => [...this.#endpoints.values()].flat().forEach((endpoint) => endpoint.onGap()),
  );
  readonly #roster = new Roster();
  /** By the namespace's name. A list is replaced and never changed, so an endpoint may close during a delivery. */
  readonly #endpoints = new Map<string, readonly Endpoint[]>();
  readonly #requests = new Map<number, PendingRequest>();
  readonly #warnedAt = new Map<ErrorCode, number>();
  readonly #topic: MessageTopic;
  readonly #rpc: Rpc<Methods>;
  /** Undefined until the first view. */
  #self: Member | undefined;
  #seq = 0;
  #lastRequest = 0;
  #retry: NodeJS.Timeout | undefined;

  constructor(
    private readonly channel: Channel,
    name: string,
  ) {
    const methods: Methods = {
      probe: (ids) => {
        if (this.#self && ids.includes(this.#self.id)) this.#greet();
      },
      answer: (id, from, part) => this.#requests.get(id)?.add(from, part),
      replay: async (...args) => {
        const replay = await this.history.replay(...args);
        return replay && encode(replay, true);
      },
    };
    this.#rpc = new Rpc(channel, name, methods, { codec });
    this.#topic = new MessageTopic(channel, name, this.#receive.bind(this), this.#onLoss);
    // Ahead of the application's listeners, which may emit.
    channel.prependListener('view', (view) => this.#install(view));
    channel.once('close', () => this.#close());
    if (channel.view) this.#install(channel.view);
  }

  /** Socket.IO does not close the adapter that `io.adapter` replaces, so the new one takes its place. */
  add(endpoint: Endpoint): void {
    const { nsp } = endpoint;
    this.#endpoints.set(nsp.name, [
      ...this.#endpointsOf(nsp.name).filter((one) => one.nsp !== nsp),
      endpoint,
    ]);
  }

  remove(endpoint: Endpoint): void {
    const { name } = endpoint.nsp;
    const rest = this.#endpointsOf(name).filter((other) => other !== endpoint);
    if (rest.length > 0) this.#endpoints.set(name, rest);
    else this.#endpoints.delete(name);
  }

  /** Resolves once the channel has accepted all that was sent, or cannot. A channel that closes drops what still waits. */
  drain(timeout: number): Promise<void> {
    return this.#topic.publish(this.#hello(), { timeout }).catch(() => undefined);
  }

  /** The number of this member's next broadcast. Before `connect`, nothing is sent, and so nothing is counted. */
  get nextSeq(): number | undefined {
    return this.#self || this.channel.status().cluster !== undefined ? this.#seq + 1 : undefined;
  }

  /** Sends it to every server of its namespace. `from` gets it first, and as it is. */
  broadcast(from: Endpoint, broadcast: Broadcast): void {
    const bytes = encode(broadcast, true);
    this.#topic.post(bytes);
    if (broadcast.seq !== undefined) {
      this.#seq = broadcast.seq;
      if (this.#self) this.history.record(this.#self.id, broadcast.seq, broadcast, bytes);
    }
    from.onBroadcast(broadcast);
    for (const endpoint of this.#endpointsOf(broadcast.nsp))
      if (endpoint !== from) endpoint.onBroadcast(decode(bytes) as Broadcast);
  }

  /** Sends it to the other servers of its namespace. */
  command(from: Endpoint, command: Command): void {
    const bytes = encode(command);
    this.#topic.post(bytes);
    for (const endpoint of this.#endpointsOf(command.nsp))
      if (endpoint !== from) endpoint.onCommand(decode(bytes) as Command);
  }

  /** A session that is being claimed goes to the claimant alone, so that no copy outlives the claim. */
  save(session: SavedSession, isClaimed: boolean): void {
    if (!isClaimed) this.#topic.post(encode(session));
    this.history.sessions.put(session);
  }

  /** Asks every server but `from`. It throws if the query cannot be encoded, and otherwise ends through `listener`. */
  request(
    from: Endpoint | undefined,
    query: Query | Claim,
    timeoutMs: number,
    listener: RequestListener,
  ): void {
    const self = this.#self;
    const id = ++this.#lastRequest;
    const message: Message = { type: 'request', id, query };
    const bytes = encode(message, query.type === 'broadcast');
    if (!self) {
      const cure = 'Await channel.connect() before the server listens.';
      const error = new QuorateError('NOT_CONNECTED', `The channel knows of no other server yet. ${cure}`);
      return queueMicrotask(() => listener.end(error, false));
    }
    const request = new PendingRequest([self, ...this.#roster.peers], timeoutMs, {
      value: (value, member) => listener.value(value, member),
      end: (error, isPartial) => {
        this.#requests.delete(id);
        // A throw of the application's callback must not become the reply to a remote call.
        queueMicrotask(() => listener.end(error, isPartial));
      },
    });
    this.#requests.set(id, request);
    const accepted = this.#topic.publish(bytes, { timeout: timeoutMs }).then(
      () => undefined,
      (error: unknown) => request.fail(error as QuorateError),
    );
    // This member's answer counts only then, so a closed channel never passes for a group of one.
    const add = (part: Answer): void => void accepted.then(() => request.add(self.id, part));
    this.#answer((decode(bytes) as typeof message).query, from, (part) =>
      add(decode(this.#encodeAnswer(part)) as Answer),
    );
  }

  /** For a member whose own log begins too late. It asks the oldest of the `candidates`. */
  async replayFromPeer(
    candidates: ReadonlySet<string>,
    ...args: Parameters<Methods['replay']>
  ): Promise<Replay | undefined> {
    const timeout = args[2];
    const peer = this.#roster.peers.find(({ id }) => candidates.has(id));
    const bytes = peer && (await this.#rpc.call(peer, 'replay', args, { timeout }));
    const replay = bytes && (decode(bytes) as Replay);
    return replay && (await this.history.reach(replay.offset, timeout)) && replay;
  }

  /** For a failure that has no caller to go to. */
  warn(error: QuorateError): void {
    const now = performance.now();
    if (now - (this.#warnedAt.get(error.code) ?? -Infinity) < WARNING_INTERVAL_MS) return;
    this.#warnedAt.set(error.code, now);
    // The channel's own cure is to await each send, and an emit cannot be awaited.
    const reason =
      error.code === 'OVERLOADED' ? 'Too many messages wait to be sent. Emit more slowly.' : error.message;
    const message = `The Socket.IO adapter did not reach the other servers. ${reason}`;
    process.emitWarning(new QuorateError(error.code, message, { cause: error }));
  }

  #endpointsOf(nsp: string): readonly Endpoint[] {
    return this.#endpoints.get(nsp) ?? NO_ENDPOINTS;
  }

  /** The hello shows the others that they have missed something, even if no later broadcast does. */
  readonly #onLoss = (error: QuorateError): void => {
    const { code } = error;
    this.warn(error);
    if (code !== 'CLOSED' && code !== 'NOT_CONNECTED') this.#introduceSoon();
  };

  #receive(message: Message, bytes: Buffer, sender: Member): void {
    switch (message.type) {
      case 'broadcast':
        if (message.seq !== undefined) this.history.record(sender.id, message.seq, message, bytes);
        for (const endpoint of this.#endpointsOf(message.nsp)) endpoint.onBroadcast(message);
        return;
      case 'hello':
        this.#roster.markPresent(sender.id);
        this.history.expect(sender.id, message.seq);
        return this.history.wake();
      case 'session':
        return this.history.sessions.put(message);
      case 'request':
        return this.#answer(message.query, undefined, (part) => this.#reply(sender, message.id, part));
      default:
        for (const endpoint of this.#endpointsOf(message.nsp)) endpoint.onCommand(message);
    }
  }

  #answer(query: Query | Claim, asker: Endpoint | undefined, send: (part: Answer) => void): void {
    if (query.type === 'claim') {
      for (const endpoint of this.#endpointsOf(query.nsp)) endpoint.onClaim(query.pid);
      const copy = this.history.sessions.claim(query);
      return send(copy ? { total: 1, values: [copy] } : { total: 0, values: [] });
    }
    const endpoints = this.#endpointsOf(query.nsp).filter((endpoint) => endpoint !== asker);
    answerWith((give) => endpoints.reduce((sum, endpoint) => sum + endpoint.onQuery(query, give), 0), send);
  }

  #encodeAnswer(part: Answer): Buffer {
    try {
      return encode(part);
    } catch (error) {
      return encode({ values: [], error: messageOf(error) });
    }
  }

  /** If the answer cannot be sent, the asker gets the reason. If that fails too, it has left or it times out. */
  #reply(to: Member, id: number, part: Answer): void {
    const send = (answer: Answer): Promise<void> =>
      this.#rpc.call(to, 'answer', [id, (this.#self as Member).id, answer]);
    send(part)
      .catch((error: unknown) => {
        const { code, message } = error as QuorateError;
        return code === 'NO_REPLY' ? undefined : send({ values: [], error: message });
      })
      .catch(() => undefined);
  }

  #install(view: View): void {
    const isFirst = !this.#self;
    const self = (this.#self = this.channel.status().self as Member);
    const unheard = new Set(this.#roster.unknown.map(({ id }) => id));
    const lost = this.#roster.install(view, self);
    this.history.clock.advance(self.id, this.#seq);
    this.history.install(
      view,
      lost.some((id) => unheard.has(id)),
    );
    for (const id of lost) this.#release(id, true);
    if (isFirst) this.#greet();
    this.#probe();
  }

  #release(id: string, hasLeft: boolean): void {
    for (const request of this.#requests.values()) request.release(id, hasLeft);
  }

  #hello(): Buffer {
    return encode({ type: 'hello', seq: this.#seq } satisfies Message);
  }

  #greet(): void {
    this.#topic.publish(this.#hello()).catch(this.#notIntroduced);
  }

  /** A call to all, so that it arrives ahead of the requests that wait for its outcome. */
  #probe(): void {
    const ids = this.#roster.unknown.map(({ id }) => id);
    if (ids.length === 0) return;
    this.#rpc.callMany('probe', [ids]).then((replies) => {
      for (const reply of replies) {
        const { id } = reply.member;
        if (reply.status === 'fulfilled' || !ids.includes(id)) continue;
        if (reply.reason.code === 'UNKNOWN_METHOD') {
          this.#roster.markAbsent(id);
          this.history.expect(id, 0);
          this.#release(id, false);
        } else if (reply.reason.code !== 'MEMBER_LEFT') this.#introduceSoon();
      }
      this.history.wake();
    }, this.#notIntroduced);
  }

  readonly #notIntroduced = (error: unknown): void => {
    if ((error as QuorateError).code === 'OVERLOADED') this.#introduceSoon();
  };

  #introduceSoon(): void {
    this.#retry ??= setTimeout(() => {
      this.#retry = undefined;
      this.#greet();
      this.#probe();
    }, RETRY_MS).unref();
  }

  #close(): void {
    clearTimeout(this.#retry);
    this.history.close();
    const message = 'The channel closed before the other servers answered. Close the Socket.IO server first.';
    for (const request of this.#requests.values()) request.fail(new QuorateError('CLOSED', message));
  }
}
