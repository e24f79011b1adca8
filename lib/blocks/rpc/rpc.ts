import { checkKeys, notAChannel, payloadBytes, refuseArgument } from '../../core/arguments.js';
import { checkedCodec, type CheckedCodec, type ValueCodec } from '../../machines/value-codec.js';
import { checkWaitOptions, WAIT_KEYS, type WaitOptions } from '../../core/wait-options.js';
import { rpcTracing, trace } from '../../core/diagnostics.js';
import type { Member } from '../../core/member.js';
import { checkName, describeValue } from '../../core/names.js';
import type { RpcClient } from './client.js';
import type { Reply, Until } from './group-call.js';
import type { RpcServer, Service } from './server.js';

/** The key under which a channel gives `Rpc` its two ends. Not part of the public API. */
export const rpcEnds = Symbol('rpcEnds');

/** A `Channel`. */
export interface HostsRpc {
  /** The member's name. */
  readonly name: string;
  /** @internal */
  readonly [rpcEnds]: { readonly client: RpcClient; readonly server: RpcServer };
}

/** An object whose values are all functions. */
export type RpcMethods<M> = { readonly [Name in keyof M]: (...args: never[]) => unknown };
/** What a method resolves to. */
export type RpcResult<F extends (...args: never[]) => unknown> = Awaited<ReturnType<F>>;

/** The options of an `Rpc`. */
export interface RpcOptions {
  /** For each array of arguments, and each result. The default is JSON. */
  readonly codec?: ValueCodec<unknown>;
}

/** The options of `callMany`. */
export interface GroupCallOptions extends WaitOptions {
  /** Members of the view. Without it, all of them, this one included. */
  readonly to?: readonly Member[];
  /** How many must succeed. With `all`, the default, failures are among the replies. */
  readonly until?: Until;
}

const UNTIL: readonly unknown[] = ['first', 'majority', 'all'];

function methodsOf(methods: object): Service['methods'] {
  const own = Object.entries(methods).filter(([, method]) => typeof method === 'function') as [
    string,
    () => unknown,
  ][];
  // A class has private methods too, and nothing tells them from the rest.
  const isInstance = Object.getPrototypeOf(Object.getPrototypeOf(methods) ?? Object.prototype) !== null;
  if (own.length === 0 || isInstance)
    refuseArgument(
      'The methods of an Rpc are the functions of a plain object, such as { size: () => cache.size }.',
    );
  return new Map(own.map(([name, method]) => [name, method.bind(methods)]));
}

function memberOf(given: unknown): Member {
  const isMember = typeof (given as Partial<Member> | undefined)?.id === 'string';
  return isMember
    ? (given as Member)
    : refuseArgument(`Call a member from the view, not ${describeValue(given)}.`);
}

function targetsOf(options: GroupCallOptions): Member[] | undefined {
  if (!('to' in options)) return undefined;
  if (!Array.isArray(options.to))
    refuseArgument(
      `"to" must be an array of members, not ${describeValue(options.to)}. Leave it out to call all.`,
    );
  const members = (options.to as Member[]).map(memberOf);
  return [...new Map(members.map((member) => [member.id, member])).values()];
}

function valueOfOnly(replies: Reply<unknown>[]): never {
  const [reply] = replies as [Reply<never>];
  if (reply.status === 'rejected') throw reply.reason;
  return reply.value;
}

/** Calls methods at other members. A call runs at most once at each, and is not repeated if that one is lost. */
export class Rpc<M extends RpcMethods<M>> {
  readonly #caller: string;
  readonly #client: RpcClient;
  readonly #codec: CheckedCodec<unknown>;
  readonly #decode = (bytes: Buffer): unknown => this.#codec.decode(bytes);
  readonly #unregister: (() => void) | undefined;

  /** Without `methods`, this member only calls. */
  constructor(
    channel: HostsRpc,
    /** The name of the service. Handles of one name call each other. */
    readonly name: string,
    methods?: M,
    options: RpcOptions = {},
  ) {
    const { client, server } =
      (channel as Partial<HostsRpc> | undefined)?.[rpcEnds] ?? notAChannel('Rpc', channel);
    checkName('The name of an Rpc', name);
    checkKeys('Rpc', options, ['codec']);
    this.#caller = channel.name;
    this.#client = client;
    this.#codec = checkedCodec(options.codec);
    this.#unregister = methods && server.register(name, { methods: methodsOf(methods), codec: this.#codec });
  }

  /** Resolves to what the method returns at that member. */
  call<Name extends keyof M & string>(
    to: Member,
    method: Name,
    ...[args, options = {}]: RpcArguments<M[Name], WaitOptions>
  ): Promise<RpcResult<M[Name]>> {
    try {
      checkWaitOptions('call', options);
      const targets = [memberOf(to)];
      const replies = rpcTracing.hasSubscribers
        ? this.#traced(method, args, targets, 'all', options, valueOfOnly)
        : this.#start(method, args, targets, 'all', options);
      // Not awaited, which would keep the arguments alive until the reply comes.
      return replies.then<never>(valueOfOnly);
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  /**
   * With `until: 'all'`, resolves to a reply for each member, in their order, even if some fail or the time
   * runs out. Otherwise it resolves to the first successes that are enough, or rejects once there cannot be.
   */
  callMany<Name extends keyof M & string>(
    method: Name,
    args: Parameters<M[Name]>,
    options: GroupCallOptions & { readonly until: 'first' | 'majority' },
  ): Promise<Extract<Reply<RpcResult<M[Name]>>, { status: 'fulfilled' }>[]>;
  /** Calls the method at several members, and resolves to a reply for each. */
  callMany<Name extends keyof M & string>(
    method: Name,
    ...rest: RpcArguments<M[Name], GroupCallOptions>
  ): Promise<Reply<RpcResult<M[Name]>>[]>;
  async callMany(method: string, args?: unknown, options: GroupCallOptions = {}): Promise<Reply<unknown>[]> {
    checkWaitOptions('callMany', options, ['to', 'until', ...WAIT_KEYS]);
    const { until = 'all' } = options;
    if (!UNTIL.includes(until))
      refuseArgument(`"until" is "first", "majority" or "all", not ${describeValue(until)}.`);
    const targets = targetsOf(options);
    if (rpcTracing.hasSubscribers) return this.#traced(method, args, targets, until, options);
    return this.#start(method, args, targets, until, options);
  }

  /** Stops serving. The handle can still call. */
  close(): void {
    this.#unregister?.();
  }

  /** As `#start`. `check` throws for replies that the caller will get as a rejection. */
  #traced(
    method: string,
    args: unknown,
    to: Member[] | undefined,
    until: Until,
    options: WaitOptions,
    check?: (replies: Reply<unknown>[]) => unknown,
  ): Promise<Reply<unknown>[]> {
    const message = { caller: this.#caller, service: this.name, method, to: to?.map(({ name }) => name) };
    let replies!: Promise<Reply<unknown>[]>;
    trace(rpcTracing, message, () => {
      try {
        replies = this.#start(method, args, to, until, options);
      } catch (error) {
        // A trace that throws gets no `asyncEnd`.
        replies = Promise.reject(error as Error);
      }
      return replies.then(check);
    });
    return replies;
  }

  #start(
    method: string,
    args: unknown = [],
    to: Member[] | undefined,
    until: Until,
    { signal, timeout }: WaitOptions,
  ): Promise<Reply<unknown>[]> {
    checkName('The name of a method', method);
    if (!Array.isArray(args))
      return refuseArgument(`Give the arguments of ${method} as an array, not as ${describeValue(args)}.`);
    // An optional argument that is undefined is the same as one left out, and JSON cannot encode it.
    const given = args.slice(0, args.findLastIndex((arg) => arg !== undefined) + 1);
    return this.#client.call({
      service: this.name,
      method,
      args: payloadBytes(this.#codec.encode(given)) as Buffer,
      decode: this.#decode,
      to,
      until,
      signal,
      timeout,
    });
  }
}

/** The array of arguments, and options. The array may be left out for a method that needs no arguments. */
export type RpcArguments<F extends (...args: never[]) => unknown, Options> =
  [] extends Parameters<F>
    ? [args?: Parameters<F>, options?: Options]
    : [args: Parameters<F>, options?: Options];
