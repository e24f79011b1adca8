import { Buffer } from 'node:buffer';
import { checkKeys } from '../core/arguments.js';
import { toJson } from '../machines/json.js';
import { checkWaitOptions, type WaitOptions } from '../core/wait-options.js';
import type { Clock } from '../util/clock.js';
import { Waits, type Waiter } from '../util/waits.js';
import { randomId, type Env } from '../core/env.js';
import { QuorateError } from '../core/errors.js';
import { checkName, describeValue } from '../core/names.js';
import { realEnv } from '../runtime/env.js';
import { FailoverTransport, type Fetch, type PendingRequest } from './failover-transport.js';
import { checkedUrl, checkServiceName } from './options.js';
import { HANDLE_METHOD, objectLimits, RETIRE_METHOD, type Cursor, type Reply } from './protocol.js';

/** The options of an `ObjectClient`. */
export interface ObjectClientOptions {
  /** This client's id. The default is a random one. Only one client at a time may have an id. */
  readonly clientId?: string | undefined;
  /** Sent with every request, to the given URLs and to the alternatives that they name. */
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** How long each call may take, with all its retries, in milliseconds. The default is 30 s. */
  readonly timeout?: number | undefined;
  /** Used in place of the global `fetch`, as for a proxy. */
  readonly fetch?: Fetch | undefined;
  /** The clock and the randomness. The simulator passes its own. */
  readonly env?: Pick<Env, 'clock' | 'random'> | undefined;
}

/** The methods of a service, given the type of the service or of its definition. */
type MethodsOf<Service> = Service extends { readonly initial: unknown }
  ? (Service extends { readonly reads: infer Reads } ? Reads : unknown) &
      (Service extends { readonly updates: infer Changes } ? Changes : unknown)
  : Service extends { readonly methodTypes?: infer Methods }
    ? Methods
    : never;
/** A method's parameters, without the object. */
type ParamsOf<Method> = Method extends (object: never, ...params: infer Params) => unknown ? Params : never;
/** What a call of the method resolves to. */
type ResultOf<Method> = Method extends (...args: never[]) => infer Result ? Promise<Awaited<Result>> : never;

/** One object, as a client sees it: the service's methods without their first parameter, each returning a promise. */
export type RemoteObject<Service> = {
  readonly [Name in keyof MethodsOf<Service>]: (
    ...params: ParamsOf<MethodsOf<Service>[Name]>
  ) => ResultOf<MethodsOf<Service>[Name]>;
};

interface Untyped {
  readonly methodTypes?: Record<string, (object: never, ...params: unknown[]) => unknown>;
}

/** A method threw (`FAILED`), or the service refused the request. Either way, nothing was changed. */
export class ObjectError extends Error {
  /** Always `'ObjectError'`. */
  override readonly name = 'ObjectError';
  /** `FAILED` or `REFUSED`. */
  readonly status: Reply['status'];
  /** The thrown error's own code, or `REJECTED` if it had none. For a refusal, one of the protocol's codes. */
  readonly code: string;

  /** Makes the error for this reply. */
  constructor({ status, error }: Reply) {
    super(error?.message ?? status);
    this.status = status;
    this.code = error?.code ?? status;
  }
}

/** One client's calls to one object. */
interface ObjectQueue {
  /** Undefined until the cursor has been fetched from the service. */
  cursor: Cursor | undefined;
  /** The cursor is fetched again after this time, since the service may soon forget what it rests on. */
  trustedUntil: number;
  /** No update has succeeded since the cursor was fetched. */
  isFetched: boolean;
  /** A request whose caller gave up. It has taken the next handle, so it must be settled before any other request. */
  unsettled: PendingRequest | undefined;
  end: Promise<unknown>;
}

export const DEFAULT_TIMEOUT_MS = 30_000;
const START: Cursor = { handle: 0, attempt: 0, version: 0, since: 0 };
/** A call that starts within this time ends before its reply can be forgotten, unless its timeout has been raised. */
const TRUST_MS = (objectLimits.keptMs - DEFAULT_TIMEOUT_MS) / 2;

const isRefusal = ({ status, error }: Reply, ...codes: string[]): boolean =>
  status === 'REFUSED' && codes.includes(error?.code ?? '');

/** Another request has taken the handle or the attempt, so no copy of this request has changed anything, or ever will. */
const isOvertaken = (reply: Reply, { handle }: Cursor): boolean =>
  isRefusal(reply, 'HANDLE_USED') && (reply.newHandle ?? Infinity) <= handle + 1;

/** Calls an object service. Each object's calls take effect in the order in which they are made, and once. */
export class ObjectClient<Service = Untyped> {
  /** The id under which the service knows this client. */
  readonly clientId: string;
  readonly #queues = new Map<string, ObjectQueue>();
  readonly #transport: FailoverTransport;
  readonly #waits: Waits;
  readonly #timeoutMs: number;
  readonly #clock: Clock;
  /** The first cursor for an object. It can be known only for a generated id, which has never been used. */
  #start: Pick<ObjectQueue, 'cursor' | 'trustedUntil'>;
  /** Tells this client's requests from those of an earlier process with the same given id, which may still be under way. */
  readonly #instance: string | undefined;

  /** `urls` are the URLs of one or more replicas, without the service's name. The client connects at the first call. */
  constructor(
    /** The name of the service. */
    readonly name: string,
    urls: string | URL | readonly (string | URL)[],
    options: ObjectClientOptions = {},
  ) {
    checkServiceName(name);
    checkKeys('ObjectClient', options, ['clientId', 'headers', 'timeout', 'fetch', 'env']);
    const { env = realEnv(), timeout = DEFAULT_TIMEOUT_MS } = options;
    const clientId = options.clientId ?? env.random.bytes(16).toString('hex');
    const origins = [urls].flat().map(checkedUrl);
    if (origins.length === 0) throw new QuorateError('BAD_ARGUMENT', 'Give the URL of at least one replica.');
    checkName('clientId', clientId);
    checkWaitOptions('ObjectClient', { timeout });
    const headers = new Headers(options.headers);
    headers.set('content-type', 'application/json');
    this.clientId = clientId;
    this.#clock = env.clock;
    this.#instance = options.clientId === undefined ? undefined : randomId(env.random);
    this.#start = { cursor: this.#instance ? undefined : START, trustedUntil: -Infinity };
    this.#timeoutMs = timeout;
    this.#waits = new Waits(env.clock);
    this.#transport = new FailoverTransport(
      origins,
      env,
      options.fetch ?? fetch,
      Object.fromEntries(headers),
    );
  }

  /** A proxy for one object, whose methods are those of the service. `options` hold for each call. */
  object(objId: string, options: WaitOptions = {}): RemoteObject<Service> {
    checkName('The id of an object', objId);
    if (/^\.\.?$/.test(objId))
      throw new QuorateError('BAD_ARGUMENT', `A URL cannot hold the id "${objId}". Choose another.`);
    return new Proxy({} as RemoteObject<Service>, {
      // With a `then` method, the proxy would be taken for a promise.
      get: (_target, method) =>
        typeof method === 'symbol' || method === 'then'
          ? undefined
          : (...params: unknown[]) => this.#call(objId, method, params, options),
    });
  }

  /** Waits for the calls so far, and then frees what the service keeps for this client. The id is then refused. */
  async retire(options: WaitOptions = {}): Promise<void> {
    const request = this.#newRequest(RETIRE_METHOD, {});
    const earlier = Promise.all(Array.from(this.#queues.values(), ({ end }) => end));
    await this.#runAfter(earlier, options, async (signal) =>
      this.#resultOf(await this.#deliver(request, signal), request),
    ).result;
  }

  async #call(objId: string, method: string, given: unknown[], options: WaitOptions): Promise<unknown> {
    if (!method.isWellFormed() || method.startsWith('$'))
      throw new QuorateError('BAD_ARGUMENT', `${describeValue(method)} cannot be a method.`);
    // JSON has no undefined, so trailing undefined arguments are left out.
    const params = toJson(
      `The parameters of ${method}`,
      given.slice(0, given.findLastIndex((param) => param !== undefined) + 1),
    );
    if (Buffer.byteLength(params) > objectLimits.requestBytes)
      throw new QuorateError(
        'TOO_LARGE',
        `The parameters of ${method} are past ${objectLimits.requestBytes} bytes. Send less at a time.`,
      );
    const queue = this.#queues.get(objId) ?? {
      ...this.#start,
      isFetched: false,
      unsettled: undefined,
      end: Promise.resolve(),
    };
    this.#queues.set(objId, queue);
    const pathOf = (name: string): string => `${encodeURIComponent(objId)}/${encodeURIComponent(name)}`;

    const { result, end } = this.#runAfter(queue.end, options, async (signal) => {
      // If the unsettled update is refused now, it is given up. A stray copy of it either runs before the next update
      // or never.
      if (queue.unsettled) await this.#settle(queue, queue.unsettled, signal, false);
      for (let hasAskedAgain = false; ;) {
        const cursor = await this.#cursorOf(queue, pathOf(HANDLE_METHOD), signal);
        // A service that gives no "since" takes none.
        const since = cursor.since || undefined;
        const fields = { ...cursor, since, instance: this.#instance, params: JSON.parse(params) as unknown };
        const request = this.#newRequest(pathOf(method), fields);
        const reply = await this.#settle(queue, request, signal, true);
        if (isOvertaken(reply, cursor)) continue;
        // The service may have forgotten an old entry just after giving its handle. Then no copy of the request has run.
        if (hasAskedAgain || !isRefusal(reply, 'HANDLE_AHEAD') || !queue.isFetched)
          return this.#resultOf(reply, request);
        hasAskedAgain = true;
        queue.cursor = cursor;
        queue.trustedUntil = -Infinity;
      }
    });
    queue.end = end;
    return result;
  }

  async #cursorOf(queue: ObjectQueue, path: string, signal: AbortSignal): Promise<Cursor> {
    const now = this.#clock.now();
    if (queue.cursor && now < queue.trustedUntil) return queue.cursor;
    const reply = await this.#deliver(this.#newRequest(path, {}), signal, false);
    // An `authorize` hook or a proxy may let only the service's own methods through. Until the table is full, that will do.
    if (queue.cursor && isRefusal(reply, 'FORBIDDEN', 'BAD_REPLY')) {
      queue.trustedUntil = now + TRUST_MS;
      return queue.cursor;
    }
    if (reply.status !== 'OK') throw new ObjectError(reply);
    const { newHandle: handle = 0, since = 0 } = reply;
    // The service does not know of attempts that it refused, and a copy of one may still come.
    const attempt = Math.max(reply.attempt ?? 0, queue.cursor?.handle === handle ? queue.cursor.attempt : 0);
    const version = Math.max(reply.version ?? 0, queue.cursor?.version ?? 0);
    queue.trustedUntil = now + TRUST_MS;
    queue.isFetched = true;
    if (!this.#instance) this.#start = { cursor: { ...START, since }, trustedUntil: queue.trustedUntil };
    return (queue.cursor = { handle, attempt, version, since });
  }

  async #settle(
    queue: ObjectQueue,
    request: PendingRequest,
    signal: AbortSignal,
    isOwn: boolean,
  ): Promise<Reply> {
    const { handle, attempt, version, since } = queue.cursor ?? START;
    const reply = await this.#deliver(request, signal, isOwn).finally(
      () => (queue.unsettled = request.mayHaveRun ? request : undefined),
    );
    const { newHandle = handle, status } = reply;
    if (newHandle > handle) queue.isFetched = false;
    if (status !== 'REFUSED' || !isOwn) queue.unsettled = undefined;
    // After anything but a success the attempt rises, so that repeating the call is not taken for a duplicate.
    const nextAttempt = newHandle > handle ? 0 : attempt + Number(status !== 'OK');
    const isCursorStale = isRefusal(reply, 'HANDLE_USED', 'HANDLE_AHEAD', 'FORGOTTEN');
    if (isCursorStale) queue.unsettled = undefined;
    queue.cursor = isCursorStale
      ? undefined
      : { handle: newHandle, attempt: nextAttempt, version: Math.max(version, reply.version ?? 0), since };
    return reply;
  }

  async #deliver(request: PendingRequest, signal: AbortSignal, isOwn = true): Promise<Reply> {
    const reply = await this.#transport.deliver(request, signal);
    if (reply) return reply;
    const { code, message, cause } = signal.reason as QuorateError;
    if (!(isOwn && request.mayHaveRun))
      throw new QuorateError(code, `${message} Nothing was done. ${request.obstacle}`, { cause });
    throw outcomeUnknown(`${message} ${request.obstacle}`, cause);
  }

  #resultOf(reply: Reply, { mayHaveRun }: PendingRequest): unknown {
    if (reply.status === 'OK') return reply.result;
    const error = new ObjectError(reply);
    // A proxy may have sent a copy that this client knows nothing of.
    if (isRefusal(reply, 'FORGOTTEN'))
      throw outcomeUnknown('The service has forgotten whether it ran the request.', error);
    // A refusal does not show whether an earlier copy of the request took effect.
    throw mayHaveRun && reply.status === 'REFUSED'
      ? outcomeUnknown(`A later copy of the request was refused: ${error.message}`, error)
      : error;
  }

  #newRequest(path: string, fields: object): PendingRequest {
    return {
      path: `${this.name}/${path}`,
      body: JSON.stringify({ clientId: this.clientId, ...fields }),
      mayHaveRun: false,
      obstacle: '',
    };
  }

  /** Runs `work` after `previous`. If the caller gives up before then, `result` rejects at once and `work` never runs. */
  #runAfter(
    previous: Promise<unknown>,
    options: WaitOptions,
    work: (signal: AbortSignal) => Promise<unknown>,
  ): { result: Promise<unknown>; end: Promise<unknown> } {
    checkWaitOptions('This call', options);
    const stop = new AbortController();
    let end = previous;
    const result = new Promise((resolve, reject) => {
      let hasBegun = false;
      const waiter: Waiter = {
        interrupt(why, cause) {
          const how = why === 'TIMEOUT' ? 'Timed out' : 'Aborted';
          stop.abort(new QuorateError(why, `${how}.`, { cause }));
          if (!hasBegun)
            reject(new QuorateError(why, `${how} behind an earlier call. Nothing was done.`, { cause }));
        },
      };
      this.#waits.watch(waiter, options.timeout ?? this.#timeoutMs, options.signal);
      end = previous.then(async () => {
        hasBegun = true;
        if (!stop.signal.aborted) await work(stop.signal).then(resolve, reject);
        this.#waits.release(waiter);
      });
    });
    return { result, end };
  }
}

const outcomeUnknown = (what: string, cause: unknown): QuorateError =>
  new QuorateError(
    'OUTCOME_UNKNOWN',
    `${what} If it was an update, it takes effect once or not at all, before this client's next update to the object.`,
    { cause },
  );
