import { types } from 'node:util';
import { messageOf, QuorateError } from '../core/errors.js';
import type { ApplyContext, Machine, Result } from '../core/replication.js';
import { toJson } from './json.js';
import type { MachineClient } from './machine-client.js';
import { SubscribingEmitter } from './subscribing-emitter.js';
import type { WaitOptions } from './waits.js';

/**
 * State that every member holds a copy of. Commands, queries, results and snapshots are JSON values.
 * All methods are synchronous.
 */
export interface StateMachine {
  /**
   * Must give the same state and result at every member: no clock, randomness or IO. A throw rejects this
   * command and undoes nothing, so check before you change.
   */
  apply(command: never, context: ApplyContext): unknown;
  /** Must change nothing. */
  query?(query: never): unknown;
  /** The whole state. A generator may yield it in chunks instead, and then does not hold the event loop. */
  snapshot(): unknown;
  /** Called on a new machine with what `snapshot` returned, or once with each chunk that it yielded. */
  restore(snapshot: never): void;
}

export type StateMachines = Readonly<Record<string, () => StateMachine>>;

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

  apply(command: Buffer, context: ApplyContext): Result {
    // REPLICA reuses its context, and a user may keep theirs.
    const { position, time, session } = context;
    const emit = (event: unknown): void => context.emit(eventText(event));
    return resultOf(
      'apply',
      this.machine.apply(fromText(command.toString()), { position, time, session, emit }),
    );
  }

  query(query: Buffer): Result {
    if (!this.machine.query) throw new Error('This machine has no query method.');
    return resultOf('query', this.machine.query(fromText(query.toString())));
  }

  *snapshot(): Iterable<Buffer> {
    const state = this.machine.snapshot();
    for (const chunk of types.isGeneratorObject(state) ? state : [state]) {
      // Otherwise a forgotten `return` would lose the state once the log is compacted.
      yield Buffer.from(toJson('The snapshot', chunk));
    }
  }

  restore(chunk: Buffer): void {
    this.machine.restore(fromText(chunk.toString()));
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
  if (sample === create())
    refuse('must make a new machine at every call: a snapshot is restored into a new one.');
  const machine = (): Machine => new JsonMachine(create());
  try {
    Array.from(machine().snapshot());
  } catch (error) {
    refuse(`cannot be saved. ${messageOf(error)}`);
  }
  return machine;
}

type Method<M, Name extends string> =
  M extends Record<Name, infer F extends (...args: never[]) => unknown> ? F : never;
type InputOf<F extends (...args: never[]) => unknown> =
  Parameters<F> extends [] ? undefined : Parameters<F>[0];
type Arguments<Input> = undefined extends Input
  ? [input?: Input, options?: WaitOptions]
  : [input: Input, options?: WaitOptions];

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
    ...[command, options]: Arguments<InputOf<Method<M, 'apply'>>>
  ): Promise<ReturnType<Method<M, 'apply'>>> {
    return this.#call('command', command, options);
  }

  /** Sees every command that finished, at any member, before this call. */
  query(
    ...[query, options]: Arguments<InputOf<Method<M, 'query'>>>
  ): Promise<ReturnType<Method<M, 'query'>>> {
    return this.#call('query', query, options);
  }

  protected subscribe(): () => void {
    return this.client.subscribe(this.name, (event) => this.emit('event', fromText(event as string)));
  }

  #call(kind: 'command' | 'query', input: unknown, options: WaitOptions | undefined): Promise<never> {
    const encode = (): Buffer => Buffer.from(toText(`The ${kind}`, input));
    return this.client.call(this.name, kind, encode, (result) => fromText(result as string), options);
  }
}
