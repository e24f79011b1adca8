import { isIP } from 'node:net';
import { formatAddress, type Address } from '../../core/address.js';
import type { Connection } from '../../core/env.js';
import type { Timer } from '../../util/clock.js';
import { messageOf } from '../../core/errors.js';
import { Queue } from '../../util/queue.js';
import { oncePerTurn } from '../../util/timing.js';
import { Op, Xid } from '../protocol/codes.js';
import { FrameCutter } from '../protocol/frames.js';
import { JuteWriter, MalformedError, type JuteReader } from '../protocol/jute.js';
import {
  readConnectResponse,
  writeConnectRequest,
  type ConnectRequest,
  type ConnectResponse,
} from '../protocol/records.js';
import { MAX_INT } from './arguments.js';
import type { Settings } from './settings.js';
import { noSuchName } from '../../core/name-failures.js';
import { whyCertificateIsBad } from '../../wire/certificate-check.js';
import {
  asClause,
  whyFailed,
  whySilent,
  whyTlsFailed,
  type DialPhase,
} from '../../wire/connection-failure.js';

/** A request on its way. Exactly one of `answer` and `lose` completes. */
export interface Packet {
  /** The connection chooses one, unless the opcode has its own. */
  xid: number | undefined;
  /** The opcode and what follows it. */
  readonly body: Buffer;
  answer(status: number, zxid: bigint, reader: JuteReader): void;
  lose(reason: string): void;
}

export interface ServerConnectionEvents {
  connected(response: ConnectResponse): void;
  event(type: number, path: string): void;
  lost(reason: string): void;
}

const SLAB_BYTES = 16 * 1024;

/** One connection to one server, from looking up its name to giving it up. */
export class ServerConnection {
  readonly name: string;
  readonly #cutter: FrameCutter;
  readonly #output = new JuteWriter(SLAB_BYTES);
  readonly #unanswered = new Queue<Packet>();
  /** A server answers these at once, ahead of earlier requests. */
  readonly #unansweredAuth = new Queue<Packet>();
  readonly #flushSoon: () => void;
  readonly #lookup = new AbortController();
  #socket: Connection | undefined;
  #timer: Timer;
  #phase: 'connecting' | 'open' | 'closed' = 'connecting';
  #dialPhase: DialPhase = 'resolving';
  #lastXid = 0;
  #sentAt = 0;
  #heardAt = 0;

  constructor(
    private readonly settings: Settings,
    private readonly server: Address,
    private readonly request: ConnectRequest,
    connectTimeoutMs: number,
    private readonly events: ServerConnectionEvents,
  ) {
    const { clock, network, random } = settings.env;
    this.name = formatAddress(server);
    this.#cutter = new FrameCutter(settings.maxReplyBytes);
    this.#flushSoon = oncePerTurn(clock, () => this.#flush());
    this.#timer = clock.after(connectTimeoutMs, () =>
      this.fail(`did not let us in within ${connectTimeoutMs} ms (${whySilent(this.#dialPhase, server)})`),
    );
    network.resolve(
      server.host,
      (ips, whyNone = noSuchName(server.host)) => {
        const first = Math.floor(random.fraction() * ips.length);
        if (ips.length === 0) return this.fail(`has no address (${asClause(whyNone)})`);
        this.#connect([...ips.slice(first), ...ips.slice(0, first)]);
      },
      this.#lookup.signal,
    );
  }

  get isOpen(): boolean {
    return this.#phase === 'open';
  }

  send(packet: Packet): void {
    if (!this.isOpen) return packet.lose(`${this.name} is no longer connected`);
    packet.xid ??= this.#lastXid = (this.#lastXid % MAX_INT) + 1;
    (packet.xid === Xid.auth ? this.#unansweredAuth : this.#unanswered).push(packet);
    this.#output.int(4 + packet.body.length).int(packet.xid);
    this.#output.raw(packet.body);
    this.#flushSoon();
  }

  /** Closes, and tells the owner. `what` completes a sentence that starts with the server's name. */
  fail(what: string): void {
    if (this.#phase === 'closed') return;
    this.close(`${this.name} ${what}`);
    this.events.lost(`${this.name} ${what}`);
  }

  close(reason: string): void {
    this.#flush();
    this.#phase = 'closed';
    this.#timer.cancel();
    this.#lookup.abort();
    this.#socket?.close();
    this.#socket = undefined;
    for (const packet of [...this.#unansweredAuth.takeAll(), ...this.#unanswered.takeAll()])
      packet.lose(reason);
  }

  #connect([ip = '', ...others]: string[]): void {
    if (this.#phase === 'closed') return;
    this.#dialPhase = 'dialling';
    const { env, tls } = this.settings;
    const { host, port } = this.server;
    const closed = (cause: string, error?: Error): void => {
      if (this.isOpen) this.fail(error ? `was cut off (${error.message})` : 'closed the connection');
      else if (others.length > 0) this.#connect(others);
      else if (cause === 'refused') this.fail('refused the connection');
      else if (cause === 'failed') this.fail(`could not be reached (${whyFailed(error)})`);
      else this.fail(this.#whyTurnedAway(cause, error));
    };
    try {
      this.#socket = env.network.connect(
        { host: ip, port },
        {
          connected: () => void (this.#dialPhase = 'connected'),
          data: (chunk) => this.#receive(Buffer.from(chunk)),
          drain: () => undefined,
          closed,
        },
        tls && { ...tls, servername: tls.servername ?? (isIP(host) ? undefined : host) },
      );
    } catch (error) {
      return this.fail(`could not be dialled with these TLS settings (${messageOf(error)})`);
    }
    const mark = this.#output.beginFrame();
    writeConnectRequest(this.#output, this.request);
    this.#output.endFrame(mark);
    this.#flush();
  }

  #whyTurnedAway(cause: string, error: Error | undefined): string {
    const { env, tls } = this.settings;
    const own =
      tls &&
      whyCertificateIsBad(tls, env.clock.wallTime(), {
        subject: "This client's own certificate",
        purposes: ['client'],
      });
    if (own) return `hung up (${asClause(own)})`;
    return cause === 'untrusted'
      ? `failed at TLS (${whyTlsFailed(error)})`
      : 'hung up: it may have no quorum, be behind, have too many clients, or differ on TLS';
  }

  #flush(): void {
    if (this.#output.length === 0) return;
    // No need to wait for `drain`: what is unanswered is bounded, and that includes what is unsent.
    this.#socket?.write([this.#output.take()]);
    this.#sentAt = this.settings.env.clock.now();
  }

  #receive(chunk: Buffer): void {
    this.#heardAt = this.settings.env.clock.now();
    this.#cutter.push(chunk);
    try {
      for (let frame; this.#phase !== 'closed' && (frame = this.#cutter.next());) {
        if (this.isOpen) this.#handle(frame);
        else this.#connected(readConnectResponse(frame));
      }
    } catch (error) {
      if (!(error instanceof MalformedError)) throw error;
      this.fail(`sent what is not ZooKeeper's protocol, or is past maxReplyBytes: ${error.message}`);
    }
  }

  #connected(response: ConnectResponse): void {
    this.#phase = 'open';
    this.#timer.cancel();
    if (response.timeoutMs > 0) this.#keepAlive(response.timeoutMs / 3);
    this.events.connected(response);
  }

  #handle(frame: JuteReader): void {
    const [xid, zxid, status] = [frame.int(), frame.long(), frame.int()];
    if (xid === Xid.ping) return;
    if (xid === Xid.event) {
      const [type, , path] = [frame.int(), frame.int(), frame.string()];
      return this.events.event(type, path);
    }
    const queue = xid === Xid.auth ? this.#unansweredAuth : this.#unanswered;
    const packet = queue.at(0);
    if (packet?.xid !== xid) throw new MalformedError(`A reply to request ${xid} came out of turn.`);
    queue.shift();
    try {
      packet.answer(status, zxid, frame);
    } catch (error) {
      packet.lose(`${this.name} sent a reply that cannot be read`);
      throw error;
    }
  }

  /** Pings after a third of the timeout, and gives up after two, which leaves one to reach another server. */
  #keepAlive(thirdMs: number): void {
    if (!this.isOpen) return;
    const { clock } = this.settings.env;
    const now = clock.now();
    if (now >= this.#heardAt + 2 * thirdMs) return this.fail(`was silent for ${Math.round(2 * thirdMs)} ms`);
    if (now >= this.#sentAt + thirdMs) {
      this.#output.int(8).int(Xid.ping).int(Op.ping);
      this.#flush();
    }
    const dueAt = Math.min(this.#sentAt + thirdMs, this.#heardAt + 2 * thirdMs);
    // After a stall, timers run before sockets are read. What has arrived meanwhile must count.
    this.#timer = clock.after(Math.ceil(dueAt - now), () => clock.atTurnEnd(() => this.#keepAlive(thirdMs)));
  }
}
