import { types } from 'node:util';
import type { Env } from '../core/env.js';
import { messageOf, QuorateError } from '../core/errors.js';
import { describeValue } from '../core/names.js';
import type { ApplyContext, Machine } from '../core/machine.js';
import { flagOf } from '../core/arguments.js';
import { codeOf, eventOf, FREES_MEMORY, JsonMachine, type Code } from './json-machine.js';
import { fromText, toText } from './json.js';
import {
  COMMAND_KEYS,
  type CallOptions,
  type CommandOptions,
  type MachineClient,
  type ReadOptions,
} from './machine-client.js';
import { SubscribingEmitter } from '../util/subscribing-emitter.js';

export interface VersionContext {
  /** The version of this machine that holds in the cluster. */
  readonly version: number;
}

/**
 * State that every member holds a copy of. Commands, queries, results and snapshots are JSON values.
 * All methods are synchronous.
 */
export interface StateMachine {
  /** The highest version that this code supports, from 1. The cluster moves to it once every member does. */
  readonly version?: number;
  /** Keeps the cluster from moving past this version, so that code which supports no more can be deployed again. */
  readonly holdVersion?: number | undefined;
  /**
   * Must give the same state and result at every member: no clock, randomness or IO. A throw rejects this
   * command and undoes nothing, so check before you change.
   */
  apply(command: never, context: ApplyContext): unknown;
  /** Must change nothing. */
  query?(query: never, context: VersionContext): unknown;
  /** The whole state. A generator may yield it in chunks instead, and then does not hold the event loop. */
  snapshot(context: VersionContext): unknown;
  /** Called on a new machine with what `snapshot` returned, or once with each chunk that it yielded. */
  restore(snapshot: never, context: VersionContext): void;
  /** Converts the state. It runs at every member, at the place in the log from which `version` holds. */
  upgrade?(context: VersionContext): void;
}

export interface SubmitOptions extends CommandOptions {
  /** This command does not make the state grow, so it is applied even when that is full. */
  readonly freesMemory?: boolean | undefined;
}

const SUBMIT_KEYS = [...COMMAND_KEYS, 'freesMemory'];

export type StateMachines = Readonly<Record<string, () => StateMachine>>;

export const MAX_VERSION = 10_000;

/** Tries a machine out at once, so that a mistake shows at start-up and not at the first snapshot. */
export function hostedMachine(
  name: string,
  create: () => StateMachine,
  member: string,
  env: Pick<Env, 'log' | 'watchMachine'>,
): () => Machine {
  const refuse = (problem: string): never => {
    throw new QuorateError('BAD_ARGUMENT', `machines.${name} ${problem}`);
  };
  if (typeof create !== 'function' || /^class\b/.test(String(create))) {
    refuse('must be a function that makes a new machine, such as () => new Bank().');
  }
  const sample = create() as Partial<StateMachine> | undefined;
  for (const method of ['apply', 'snapshot', 'restore'] as const) {
    if (typeof sample?.[method] !== 'function') refuse(`makes a machine that has no ${method} method.`);
    if (types.isAsyncFunction(sample?.[method])) refuse(`has an async ${method}. Machines are synchronous.`);
  }
  const { version = 1, holdVersion = version } = sample as StateMachine;
  if (!Number.isInteger(version) || version < 1 || version > MAX_VERSION)
    refuse(`has the version ${describeValue(version)}. Use 1, 2, 3...`);
  if (!Number.isInteger(holdVersion) || holdVersion < 1 || holdVersion > version)
    refuse(
      `has the holdVersion ${describeValue(holdVersion)}. Use a whole number from 1 to its version, ${version}.`,
    );
  if (sample === create())
    refuse('must make a new machine at every call: a snapshot is restored into a new one.');
  let code: Code;
  try {
    code = codeOf(create, sample as StateMachine, version);
  } catch (error) {
    refuse(`cannot be saved. ${messageOf(error)}`);
  }
  return () => {
    const machine = new JsonMachine(name, create(), code, env.log);
    env.watchMachine?.(member, name, machine, code.shape.format);
    return machine;
  };
}

type Method<M, Name extends string> =
  M extends Record<Name, infer F extends (...args: never[]) => unknown> ? F : never;
type InputOf<F extends (...args: never[]) => unknown> =
  Parameters<F> extends [] ? undefined : Parameters<F>[0];
type Arguments<Input, Options> = undefined extends Input
  ? [input?: Input, options?: Options]
  : [input: Input, options?: Options];

/** Not a closure in the call, which would keep the caller's command alive for as long as the call waits. */
const decode = (result: unknown): never => fromText(result as string);

/** Calls one replicated machine. Emits `'event'` for what its `apply` passes to `context.emit`, except in a replay. */
export class MachineHandle<M extends StateMachine = StateMachine> extends SubscribingEmitter<{
  event: [unknown];
}> {
  constructor(
    private readonly client: MachineClient,
    readonly name: string,
  ) {
    super('event');
  }

  /** Resolves to what `apply` returned, once a majority has the command on disk. */
  submit(
    ...[command, options]: Arguments<InputOf<Method<M, 'apply'>>, SubmitOptions>
  ): Promise<ReturnType<Method<M, 'apply'>>> {
    return this.#call('command', command, options);
  }

  /** Sees every command that finished, at any member, before this call, unless it is `local`. */
  query(
    ...[query, options]: Arguments<InputOf<Method<M, 'query'>>, ReadOptions>
  ): Promise<ReturnType<Method<M, 'query'>>> {
    return this.#call('query', query, options);
  }

  protected subscribe(): () => void {
    return this.client.subscribe(this.name, (event, { replayed }) => {
      if (!replayed) this.emit('event', eventOf(event));
    });
  }

  #call(
    kind: 'command' | 'query',
    input: unknown,
    options: (CallOptions & SubmitOptions) | undefined,
  ): Promise<never> {
    const encode = (): Buffer => {
      const text = toText(`The ${kind}`, input);
      return Buffer.from(flagOf('freesMemory', options?.freesMemory) ? FREES_MEMORY + text : text);
    };
    const keys = kind === 'command' ? SUBMIT_KEYS : undefined;
    return this.client.call(this.name, kind, encode, decode, options, keys);
  }
}
