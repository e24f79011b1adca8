import { types } from 'node:util';
import { messageOf, QuorateError } from '../core/errors.js';
import { describeValue } from '../core/names.js';
import type { ApplyContext, Machine, Result } from '../core/replication.js';
import { toJson } from './json.js';
import type { CallOptions, CommandOptions, MachineClient, ReadOptions } from './machine-client.js';
import { SubscribingEmitter } from './subscribing-emitter.js';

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

export type StateMachines = Readonly<Record<string, () => StateMachine>>;

export const MAX_VERSION = 10_000;

/** JSON has no undefined, so empty text stands for it. */
const toText = (what: string, value: unknown): string => (value === undefined ? '' : toJson(what, value));
const fromText = (text: string): never => (text === '' ? undefined : JSON.parse(text)) as never;

function resultOf(method: string, value: unknown): Result {
  try {
    return toText(`The result of ${method}`, value);
  } catch (error) {
    const hint = types.isPromise(value) ? ` ${method} cannot be async.` : '';
    throw new QuorateError('BAD_RESULT', messageOf(error) + hint);
  }
}

/** As text, so that listeners get the event as it was, and cannot reach into the state. */
function eventText(event: unknown): string {
  try {
    return toText('The event', event);
  } catch (cause) {
    // It is thrown inside the user's `apply`, so it is a rejection like any of theirs.
    throw new Error(messageOf(cause), { cause });
  }
}

/** A user's machine, in the form that REPLICA hosts. */
export class JsonMachine implements Machine {
  constructor(private readonly machine: StateMachine) {}

  get version(): number | undefined {
    return this.machine.version;
  }

  upgrade(version: number): void {
    this.machine.upgrade?.({ version });
  }

  apply(command: Buffer, context: ApplyContext): Result {
    // REPLICA reuses its context, and a user may keep theirs.
    const { position, time, session, version } = context;
    const emit = (event: unknown): void => context.emit(eventText(event));
    return resultOf(
      'apply',
      this.machine.apply(fromText(command.toString()), { position, time, session, version, emit }),
    );
  }

  query(query: Buffer, version: number): Result {
    if (!this.machine.query) throw new Error('This machine has no query method.');
    return resultOf('query', this.machine.query(fromText(query.toString()), { version }));
  }

  *snapshot(version: number): Iterable<Buffer> {
    const state = this.machine.snapshot({ version });
    for (const chunk of types.isGeneratorObject(state) ? state : [state]) {
      // Otherwise a forgotten `return` would lose the state once the log is compacted.
      yield Buffer.from(toJson('The snapshot', chunk));
    }
  }

  restore(chunk: Buffer, version: number): void {
    this.machine.restore(fromText(chunk.toString()), { version });
  }
}

/** Tries a machine out at once, so that a mistake shows at start-up and not at the first snapshot. */
export function hostedMachine(name: string, create: () => StateMachine): () => Machine {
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
  const { version = 1 } = sample as StateMachine;
  if (!Number.isInteger(version) || version < 1 || version > MAX_VERSION)
    refuse(`has the version ${describeValue(version)}. Use 1, 2, 3...`);
  if (sample === create())
    refuse('must make a new machine at every call: a snapshot is restored into a new one.');
  const machine = (): Machine => new JsonMachine(create());
  try {
    Array.from(machine().snapshot(version));
  } catch (error) {
    refuse(`cannot be saved. ${messageOf(error)}`);
  }
  return machine;
}

type Method<M, Name extends string> =
  M extends Record<Name, infer F extends (...args: never[]) => unknown> ? F : never;
type InputOf<F extends (...args: never[]) => unknown> =
  Parameters<F> extends [] ? undefined : Parameters<F>[0];
type Arguments<Input, Options> = undefined extends Input
  ? [input?: Input, options?: Options]
  : [input: Input, options?: Options];

/** Calls one replicated machine. Emits `'event'` for what its `apply` passes to `context.emit`. */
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
    ...[command, options]: Arguments<InputOf<Method<M, 'apply'>>, CommandOptions>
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
    return this.client.subscribe(this.name, (event) => this.emit('event', fromText(event as string)));
  }

  #call(kind: 'command' | 'query', input: unknown, options: CallOptions | undefined): Promise<never> {
    const encode = (): Buffer => Buffer.from(toText(`The ${kind}`, input));
    return this.client.call(this.name, kind, encode, (result) => fromText(result as string), options);
  }
}
