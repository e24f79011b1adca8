import { flagOf } from '../core/arguments.js';
import type { CommandBytes } from '../core/services/replication.js';
import { SubscribingEmitter } from '../util/subscribing-emitter.js';
import { COMMAND_KEYS, type CommandOptions, type ReadOptions } from './call-options.js';
import { eventOf, FREES_MEMORY, RESTORED } from './json-machine.js';
import { fromText, toText } from './json.js';
import type { MachineClient } from './machine-client.js';
import type { ChangeDetails } from './notifications.js';
import type { Session } from './session.js';
import type { MachineCall } from './signatures.js';
import type { StateMachine } from './state-machine.js';
import { commandOfText } from './text-bytes.js';

/** The options of `submit`. */
export interface SubmitOptions extends CommandOptions {
  /** Declares that this command does not make the state grow. The command is then applied even when the state is full. */
  readonly freesMemory?: boolean | undefined;
}

/** What a `MachineHandle` emits. */
export interface MachineEvents {
  /** What the machine has passed to `context.emit`. Commands from before this member joined or restarted emit no event. */
  event: [event: unknown];
  /** Events may have been missed: a member's block has caught up by a snapshot, or a client has changed its member. */
  restored: [];
}

const SUBMIT_KEYS = [...COMMAND_KEYS, 'freesMemory'];

/** A closure inside `#call` would keep the caller's command alive for as long as the call waits. */
const decode = (result: unknown): never => fromText(result as string);

/** Calls one replicated state machine with JSON values. Get it from `channel.machine` or `channel.block`. */
export class MachineHandle<M extends StateMachine = StateMachine> extends SubscribingEmitter<MachineEvents> {
  /** This channel's session. */
  readonly session: Session;
  /** `submit(command, options)` resolves to what `apply` returned, once a majority has the command on disk. */
  declare submit: MachineCall<M, 'apply', SubmitOptions>;
  /**
   * `query(query, options)` resolves to what the machine's `query` returned. Unless the query is `local`, it sees every
   * command that finished at any member before this call.
   */
  declare query: MachineCall<M, 'query', ReadOptions>;
  readonly #client: MachineClient;

  /** @internal */
  constructor(
    client: MachineClient,
    /** The name of the machine or block. */
    readonly name: string,
  ) {
    super('event', 'restored');
    this.#client = client;
    this.session = client.session;
    // These are properties, because a method cannot have a computed list of overloads.
    Object.assign(this, {
      submit: (command: unknown, options?: SubmitOptions) => this.#call('command', command, options),
      query: (query: unknown, options?: ReadOptions) => this.#call('query', query, options),
    });
  }

  protected subscribe(): () => void {
    const listener = (event: unknown, { replayed }: ChangeDetails): void => {
      if (replayed) return;
      if (event === RESTORED) this.emit('restored');
      else this.emit('event', eventOf(event));
    };
    return this.#client.subscribeToText(this.name, listener, RESTORED);
  }

  #call(
    kind: 'command' | 'query',
    input: unknown,
    options: (ReadOptions & SubmitOptions) | undefined,
  ): Promise<never> {
    const encode = (): CommandBytes => {
      const text = toText(`The ${kind}`, input);
      const prefix = flagOf('freesMemory', options?.freesMemory) ? FREES_MEMORY : '';
      return commandOfText(prefix + text);
    };
    const keys = kind === 'command' ? SUBMIT_KEYS : undefined;
    return this.#client.call(this.name, kind, encode, decode, options, keys);
  }
}
