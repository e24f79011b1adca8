import { Waits, type Interruption, type Waiter } from '../../util/waits.js';
import type { WaitOptions } from '../../core/wait-options.js';
import { QuorateError } from '../../core/errors.js';
import { Status } from '../protocol/codes.js';
import { JuteWriter, type JuteReader } from '../protocol/jute.js';
import type { EventDispatcher } from './event-dispatcher.js';
import { outcomeUnknown, refusal, ZooKeeperError } from './errors.js';
import type { Packet, ServerConnection } from './server-connection.js';
import type { Request } from './requests.js';
import type { Settings } from './settings.js';

/** Roughly what a call holds beside its request, so that one bound serves small calls and large. */
const CALL_OVERHEAD_BYTES = 1536;
const XID_BYTES = 4;
const SLAB_BYTES = 16 * 1024;

/** With these, the server says that it does not know either. */
const UNDECIDED: readonly number[] = [Status.connectionLoss, Status.operationTimeout, Status.requestTimeout];

/** Runs when the reply is read, before any later event is. Runs without a status when the caller gets no reply. */
export type Effect = (status: number | undefined) => void;

interface Call extends Packet, Waiter {
  reject(error: Error): void;
}

/** The application's calls, from when they are made until they are settled. None is ever sent twice. */
export class Calls {
  readonly #writer = new JuteWriter(SLAB_BYTES);
  readonly #waits: Waits;
  /** Made while there was no connection. */
  readonly #unsent = new Set<Call>();
  #pendingBytes = 0;
  #connection: ServerConnection | undefined;
  /** Set once no call is taken any more. */
  #refusal: (() => Error) | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly dispatcher: EventDispatcher,
    private readonly session: { answered(status: number, zxid: bigint): void; lastProblem(): string },
  ) {
    this.#waits = new Waits(settings.env.clock);
  }

  attach(connection: ServerConnection): void {
    this.#connection = connection;
    for (const call of this.#unsent) connection.send(call);
    this.#unsent.clear();
  }

  detach(): void {
    this.#connection = undefined;
  }

  /** Rejects the unsent calls, and all later ones. Calls that have been sent end with their connection. */
  refuse(refusal: () => Error): void {
    this.#refusal = refusal;
    for (const call of this.#unsent) call.reject(refusal());
  }

  submit<T>(request: Request<T>, { timeout, signal }: WaitOptions, effect?: Effect): Promise<T> {
    return new Promise((resolve, reject) => {
      let body: Buffer;
      try {
        body = this.#admit(request);
      } catch (error) {
        effect?.(undefined);
        throw error;
      }
      const call = this.#callFor(request, body, resolve, reject, effect);
      this.#waits.watch(call, timeout ?? this.settings.callTimeoutMs, signal);
      if (this.#connection) this.#connection.send(call);
      else this.#unsent.add(call);
    });
  }

  #admit(request: Request<unknown>): Buffer {
    if (this.#refusal) throw this.#refusal();
    const { maxRequestBytes, maxPendingBytes } = this.settings;
    // A request that threw half way has left its start behind.
    request.write(this.#writer.truncate(0).int(request.op));
    const body = this.#writer.take();
    if (XID_BYTES + body.length > maxRequestBytes) {
      throw new QuorateError(
        'TOO_LARGE',
        `The request has ${XID_BYTES + body.length} bytes, and servers take ${maxRequestBytes}. Nothing was sent. ` +
          'Store less in one call, or raise jute.maxbuffer on all servers and maxRequestBytes here.',
      );
    }
    if (this.#pendingBytes >= maxPendingBytes) {
      throw new QuorateError(
        'OVERLOADED',
        `Unanswered calls already hold ${this.#pendingBytes} bytes. Nothing was sent. ` +
          'Await some before making more, or raise maxPendingBytes.',
      );
    }
    this.#pendingBytes += body.length + CALL_OVERHEAD_BYTES;
    return body;
  }

  #callFor<T>(
    request: Request<T>,
    body: Buffer,
    resolve: (result: T) => void,
    reject: (error: Error) => void,
    effect: Effect | undefined,
  ): Call {
    const { path, isWrite } = request;
    const finish = (status: number | undefined, settle: () => void): void => {
      this.#pendingBytes -= body.length + CALL_OVERHEAD_BYTES;
      this.#waits.release(call);
      effect?.(status);
      this.dispatcher.reply(settle);
    };
    const call: Call = {
      xid: request.xid,
      body,
      registration: undefined,
      answer: (status, zxid, reader) => {
        finish(status, decodeReply(request, status, reader, resolve, reject));
        this.session.answered(status, zxid);
      },
      lose: (detail) =>
        call.reject(
          isWrite ? outcomeUnknown(path, detail) : new ZooKeeperError('CONNECTION_LOSS', { path, detail }),
        ),
      reject: (error) => {
        this.#unsent.delete(call);
        finish(undefined, () => reject(error));
      },
      interrupt: (why, cause) => {
        if (this.#unsent.has(call))
          return call.reject(interruption(why, `a connection (${this.session.lastProblem()})`, cause));
        // It keeps its place, and its bytes, until the reply comes.
        effect?.(undefined);
        reject(
          isWrite
            ? outcomeUnknown(path, why === 'TIMEOUT' ? 'no reply came in time' : 'its signal aborted')
            : interruption(why, `the reply${path ? ` on ${path}` : ''}`, cause),
        );
      },
    };
    return call;
  }
}

const interruption = (why: Interruption, what: string, cause: unknown): QuorateError =>
  new QuorateError(
    why,
    `${why === 'TIMEOUT' ? 'Timed out' : 'Aborted while'} waiting for ${what}. Nothing was changed.`,
    why === 'TIMEOUT' ? {} : { cause },
  );

/** Reads a reply now, and returns what passes it on. */
export function decodeReply<T>(
  request: Request<T>,
  status: number,
  reader: JuteReader,
  resolve: (result: T) => void,
  reject: (error: Error) => void,
): () => void {
  const { absent, path, isWrite } = request;
  if (status === absent?.status) return () => resolve(absent.result);
  if (isWrite && UNDECIDED.includes(status))
    return () => reject(outcomeUnknown(path, `the server gave up on it with status ${status}`));
  if (status !== Status.ok) return () => reject(refusal(status, path));
  try {
    const result = request.read(reader);
    return () => resolve(result);
  } catch (error) {
    // A multi carries its failure in a reply that has succeeded.
    if (error instanceof ZooKeeperError) return () => reject(error);
    throw error;
  }
}
