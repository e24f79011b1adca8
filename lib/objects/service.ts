import type { IncomingMessage } from 'node:http';
import { checkKeys } from '../core/arguments.js';
import { blockAt } from '../machines/block.js';
import type { SessionResource } from '../machines/session.js';
import type { WaitOptions } from '../core/wait-options.js';
import { QuorateError } from '../core/errors.js';
import { checkName, describeValue } from '../core/names.js';
import { handlerFor, type Handler } from './http.js';
import { RETIRED, type Capacity } from './client-table.js';
import { objectCommand } from './commands.js';
import { cursorOf } from './entry.js';
import { objects } from './machine.js';
import { Methods } from './methods.js';
import { checkServiceName, checkedUrl, positive } from './options.js';
import {
  answerTo,
  HANDLE_METHOD,
  refusal,
  render,
  RETIRE_METHOD,
  unable,
  type Answer,
  type HttpReply,
  type Invocation,
} from './protocol.js';
import { Replica, type ObjectHost } from './replica.js';
import { invocationOf } from './request.js';
import { aheadOf, NO_MAJORITY, Updates } from './updates.js';

/** Methods by name. Each gets the object, and then the caller's arguments. */
export type ObjectMethods<State> = Readonly<Record<string, (object: State, ...params: never[]) => unknown>>;

/** The request that `authorize` is asked about. */
export interface Authorization extends Pick<Invocation, 'clientId' | 'objId' | 'method' | 'params'> {
  /** The HTTP request, for its headers. Undefined if `respond` was called without one. */
  readonly request: IncomingMessage | undefined;
}

/** The objects of one service, their methods, and its options. */
export interface ObjectDefinition<State, Reads, Changes> {
  /** What an object is before its first update. */
  readonly initial: (objId: string) => State;
  /** Methods that change nothing. They run at the replica that is asked. */
  readonly reads?: Reads & ObjectMethods<NoInfer<State>>;
  /** Methods that change their copy of the object in place. An update may run more than once, but takes effect once. */
  readonly updates?: Changes & ObjectMethods<NoInfer<State>>;
  /** The URL of this replica's handler, without the service's name. Other replicas give it to clients as an alternative. */
  readonly url?: string | URL | undefined;
  /** Called for each request. Any result but `true` refuses it. */
  readonly authorize?: ((asked: Authorization) => boolean | Promise<boolean>) | undefined;
  /** How long one run of a method may take, in milliseconds. The default is 10 s. */
  readonly timeout?: number | undefined;
  /** How many clients the service keeps replies for, and how many retired ids it keeps. The default is 100,000, or less if the state's limit is small. */
  readonly maxClients?: number | undefined;
  /** How much the replies that are stored for retries may take. The default is 256 MiB, or a sixth of the state's limit if that is less. */
  readonly maxTableBytes?: number | undefined;
}

/** The size of one service. */
export interface ObjectStats {
  /** How many objects are stored. */
  readonly objects: number;
  /** How many client ids the service knows, retired ones included. */
  readonly clients: number;
  /** How many of those clients are retired. */
  readonly retired: number;
  /** The bytes that the stored replies take. See `maxTableBytes`. */
  readonly tableBytes: number;
}

const KEYS = ['initial', 'reads', 'updates', 'url', 'authorize', 'timeout', 'maxClients', 'maxTableBytes'];
export const DEFAULTS = { timeout: 10_000, maxClients: 100_000, maxTableBytes: 256 * 2 ** 20 };
/** Under a small limit on the state, the defaults shrink, so that old replies and ids leave most of it to the rest. */
const STATE_BYTES_PER = { maxClients: 4000, maxTableBytes: 6 };
const RETIRE_TIMEOUT_MS = 5000;

/** Replicated objects that programs outside the group call over HTTP. Each update takes effect once. */
export class ObjectService<State extends object = object, Reads = unknown, Changes = unknown> {
  /** Only for `ObjectClient`'s types. */
  declare readonly methodTypes?: Reads & Changes;
  /** Answers this service's HTTP requests. Give it to node:http, Express or Fastify. */
  readonly handler: Handler;
  readonly #replica: Replica;
  readonly #methods: Methods;
  readonly #updates: Updates;
  readonly #capacity: () => Capacity;
  readonly #url: string;
  readonly #authorize: ObjectDefinition<State, Reads, Changes>['authorize'];
  readonly #resource: SessionResource;
  #announcedSession: number | undefined;
  #isClosed = false;

  /** Starts serving at this member. */
  constructor(
    channel: ObjectHost,
    /** The service's name, which is the first step of its paths. */
    readonly name: string,
    definition: ObjectDefinition<State, Reads, Changes>,
  ) {
    const block = blockAt(channel, objects, 'ObjectService');
    checkServiceName(name);
    checkKeys('ObjectService', definition, KEYS);
    const { url, authorize } = definition;
    if (authorize !== undefined && typeof authorize !== 'function')
      throw new QuorateError(
        'BAD_ARGUMENT',
        `"authorize" must be a function, not ${describeValue(authorize)}.`,
      );
    const setting = (key: keyof typeof DEFAULTS): number => positive(key, definition[key] ?? DEFAULTS[key]);
    const timeoutMs = Math.min(setting('timeout'), 2 ** 30);
    this.#authorize = authorize;
    this.#url = url === undefined ? '' : checkedUrl(url);
    const stateLimit = (): number | undefined => channel.service('replication')?.size().stateLimitBytes;
    const limitOf = (key: keyof Capacity): (() => number) => {
      const most = setting(key);
      if (definition[key] !== undefined) return () => most;
      return () => Math.min(most, Math.ceil((stateLimit() ?? Infinity) / STATE_BYTES_PER[key]));
    };
    const [maxClients, maxTableBytes] = [limitOf('maxClients'), limitOf('maxTableBytes')];
    this.#capacity = () => ({ maxClients: maxClients(), maxTableBytes: maxTableBytes() });
    this.#methods = new Methods(definition, block.env.clock, timeoutMs);
    this.#replica = new Replica(channel, block, name);
    this.#updates = new Updates(this.#replica, this.#methods, this.#capacity, timeoutMs);
    this.handler = handlerFor(name, (path, body, request) => this.respond(path, body, request));

    this.#resource = { leaseChanged: () => this.#announce(), evict: () => Promise.resolve(this.close()) };
    block.session.resources.add(this.#resource);
    channel.on('leader', this.#replica.leaderChanged);
    this.#announce();
  }

  /** What `handler` does, for another transport or a simulation. `path` is `{objId}/{method}`. It never rejects. */
  async respond(path: string, body: unknown, request?: IncomingMessage): Promise<HttpReply> {
    let answer: Answer;
    try {
      const invocation = invocationOf(path, body);
      answer = 'status' in invocation ? invocation : await this.#answer(invocation, request);
    } catch (error) {
      this.#replica.block.env.log.error(
        { err: error },
        `A request to "${this.name}" failed, most likely in its authorize hook`,
      );
      answer = refusal('SERVER_FAULT', "The request could not be checked. See the replica's log.");
    }
    return render(answer, () =>
      [...new Set(this.#replica.state.urls.values())].filter((url) => url !== this.#url),
    );
  }

  /** Deletes an object, which is then as `initial` makes it. Resolves to whether it was stored. */
  async delete(objId: string, options?: WaitOptions): Promise<boolean> {
    checkName('The id of an object', objId);
    return (await this.#replica.submit({ type: 'delete', service: this.name, objId }, options)) as boolean;
  }

  /** Frees what is stored for this client, and refuses its id. */
  async retire(clientId: string, options?: WaitOptions): Promise<void> {
    checkName('clientId', clientId);
    await this.#replica.submit(
      { type: 'retire', service: this.name, clientId, capacity: this.#capacity() },
      options,
    );
  }

  /** Retires every client that has made no update for this long, and resolves to their number. */
  async retireIdle(idleMs: number, options?: WaitOptions): Promise<number> {
    return (await this.#replica.submit(
      {
        type: 'retireIdle',
        service: this.name,
        idleMs: positive('idleMs', idleMs),
        capacity: this.#capacity(),
      },
      options,
    )) as number;
  }

  /** The size of this service, from this member's copy. */
  stats(): ObjectStats {
    const { objects, table } = this.#replica.state;
    const { clients, retired, tableBytes } = table;
    return { objects: objects.size, clients: clients.size + retired.size, retired: retired.size, tableBytes };
  }

  /** Stops serving here. The objects stay. Closing the channel does this too. */
  close(): void {
    const { channel, block, leaderChanged } = this.#replica;
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#updates.close();
    this.#methods.close();
    block.session.resources.delete(this.#resource);
    channel.off('leader', leaderChanged);
    if (this.#url) this.#publish('');
  }

  #announce(): void {
    const session = this.#replica.block.session.id;
    if (session === this.#announcedSession || this.#isClosed) return;
    this.#announcedSession = session;
    if (session !== undefined && this.#url) this.#publish(this.#url);
  }

  /** A full queue does not refuse this command. It fails only with the session, whose end removes the URL too. */
  #publish(url: string): void {
    this.#replica.block
      .release(objectCommand.encode({ type: 'announce', service: this.name, url }))
      .catch(() => undefined);
  }

  async #answer(invocation: Invocation, request: IncomingMessage | undefined): Promise<Answer> {
    const { clientId, objId, method, params } = invocation;
    const isAllowed: unknown =
      !this.#authorize || (await this.#authorize({ clientId, objId, method, params, request }));
    if (isAllowed !== true)
      return refusal(
        'FORBIDDEN',
        'The service does not allow this caller to make this request with this clientId.',
      );
    if (this.#isClosed) return unable('This replica has closed. Try another.');
    if (method === HANDLE_METHOD) return this.#cursor(invocation);
    if (method === RETIRE_METHOD && objId === '') {
      if (!(await this.#replica.ensureServing())) return NO_MAJORITY;
      return this.retire(clientId, { timeout: RETIRE_TIMEOUT_MS }).then(() => ({ status: 'OK' }), answerTo);
    }
    const kind = this.#methods.kindOf(method);
    if (typeof kind !== 'string') return kind;
    return kind === 'read' ? this.#read(invocation) : this.#updates.perform(invocation);
  }

  async #cursor({ clientId, objId }: Invocation): Promise<Answer> {
    if (!(await this.#replica.ensureServing()) || !(await this.#replica.catchUp())) return NO_MAJORITY;
    const { state } = this.#replica;
    const { table } = state;
    if (table.retired.has(clientId)) return RETIRED;
    const cursor = cursorOf(table.repliesOf(clientId, objId));
    return { status: 'OK', ...cursor, version: state.versionOf(objId), since: table.revision };
  }

  async #read(invocation: Invocation): Promise<Answer> {
    const replica = this.#replica;
    if (!replica.isServing && !(await replica.ensureServing())) return NO_MAJORITY;
    let refused = this.#refusalOfRead(invocation);
    // Only a catch-up with the leader can tell whether this replica is behind, or the client is wrong.
    if (refused && refused !== RETIRED)
      refused = (await replica.catchUp())
        ? this.#refusalOfRead(invocation)
        : unable('This replica is behind this client. Try another.');
    if (refused) return refused;
    const { objId, method, params, handle } = invocation;
    const stored = replica.state.objects.get(objId);
    const position = { newHandle: handle, version: replica.state.versionOf(objId) };
    const execution = await this.#methods.run(method, objId, params, stored?.json);
    return 'problem' in execution
      ? { status: 'FAILED', error: execution.problem, ...position }
      : { status: 'OK', result: execution.result, ...position };
  }

  #refusalOfRead({ clientId, objId, handle, version, since }: Invocation): Answer | undefined {
    const { state } = this.#replica;
    const { table } = state;
    if (since > table.revision) return aheadOf('since', since, table.revision);
    if (table.retired.has(clientId)) return RETIRED;
    const entry = table.repliesOf(clientId, objId);
    if (handle > entry.handle) return aheadOf('handle', handle, entry.handle);
    return version > state.versionOf(objId) ? aheadOf('version', version, state.versionOf(objId)) : undefined;
  }
}
