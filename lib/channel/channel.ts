import { EventEmitter } from 'node:events';
import { viewChannel, type ViewMessage } from '../core/diagnostics.js';
import type { Env } from '../core/env.js';
import { QuorateError } from '../core/errors.js';
import { checkName } from '../core/names.js';
import { copyOfView, type View } from '../core/view.js';
import { labels } from '../wire/scope.js';
import { payloadBytes, recipientOf } from '../core/arguments.js';
import { Condition } from '../core/condition.js';
import { EventQueue } from '../util/event-queue.js';
import { LayerStack } from '../stack/layer-stack.js';
import type { ConfiguredLayer, ServiceName, Services } from '../core/layer.js';
import type { Machine } from '../core/machine.js';
import type { BinaryHandle } from '../machines/binary-handle.js';
import type { BinaryBlock, BlockDefinition, BlockHost, JsonBlock } from '../machines/block.js';
import { DEFAULT_CLOSE_TIMEOUT_MS, type CloseOptions } from '../machines/closing.js';
import { Handles } from '../machines/handles.js';
import { MachineClient } from '../machines/machine-client.js';
import type { MachineHandle } from '../machines/machine-handle.js';
import { GracefulLeave } from './leave.js';
import { MessageStreams } from './message-stream.js';
import { Messenger, Tag, type ReceivedMessage } from './messenger.js';
import { Outbox } from './outbox.js';
import { whyNotReady } from './readiness.js';
import type { ChannelSetup } from './setup.js';
import { StateExchange, type SharedState } from './state-exchange.js';
import type { BlockMachine, StateMachines } from '../machines/state-machine.js';
import { Operations } from './operations.js';
import type { ChannelEvents, ChannelStatus, ConnectOptions, SendOptions } from './types.js';
import { checkWaitOptions, interruptionError, WAIT_KEYS, type WaitOptions } from '../core/wait-options.js';
import { Waits } from '../util/waits.js';
import { describeHostLimit, failureOf } from '../core/system-errors.js';

export const DEFAULT_CLUSTER = 'quorate';
const LAYER_BUG =
  'This is a bug in that layer. If the stack of the cause shows none of your own, please report it.';
const NO_OPTIONS = {};
const SEND_KEYS = ['to', ...WAIT_KEYS];

/** What the composition root builds the administration and the messaging blocks from. */
export interface ChannelInternals {
  readonly env: Env;
  readonly layers: readonly ConfiguredLayer[];
  readonly stack: LayerStack;
  readonly messenger: Messenger;
  readonly waits: Waits;
  readonly operations: Operations;
  /** Undefined on a stack with no REPLICA. */
  readonly client: MachineClient | undefined;
  readonly status: () => ChannelStatus;
  readonly leaderChanges: () => number;
}

/** The part of `Channel` that runs a stack of layers behind promises and events. */
export abstract class ChannelBase<Machines extends StateMachines = StateMachines>
  extends EventEmitter<ChannelEvents>
  implements BlockHost
{
  /** This member's name. */
  readonly name: string;
  readonly #internals: ChannelInternals;
  readonly #env: Env;
  readonly #stack: LayerStack;
  readonly #events = new EventQueue();
  readonly #outbox: Outbox;
  readonly #messenger: Messenger;
  readonly #streams: MessageStreams;
  readonly #state: StateExchange | undefined;
  readonly #operations: Operations;
  readonly #client: MachineClient | undefined;
  readonly #handles: Handles;
  readonly #leave: GracefulLeave;
  readonly #joined: Condition;
  readonly #ready: Condition;
  #opening: Promise<void> | undefined;
  #closing: Promise<void> | undefined;
  /** Set when a close begins. Every later call fails with it. */
  #closed: QuorateError | undefined;
  /** The latest view that listeners have been told of. */
  #view: View | undefined;
  #leader: string | undefined;
  #leaderChanges = 0;

  protected constructor(setup: ChannelSetup) {
    super();
    if (!(setup as Partial<ChannelSetup> | undefined)?.env) {
      throw new QuorateError('BAD_ARGUMENT', 'Make a channel with `await Channel.open(stack, options)`.');
    }
    const { name, env, layers, machines, state } = setup;
    this.name = name;
    this.#env = env;
    this.#streams = new MessageStreams(env.clock);
    const stack = (this.#stack = new LayerStack(layers, env, name, {
      up: (message) => this.#messenger.deliver(message),
      notice: ({ type }) => type === 'room' && this.#outbox.resume(),
      view: (view) => this.#onView(view),
      isBackedUp: () => this.#streams.isBackedUp(this.#outbox.isBlocked),
      failed: (error) => this.#fail(error),
    }));

    const waits = new Waits(env.clock);
    const assertUsable = (): void => this.#assertUsable();
    const explain = (): string | undefined => this.#whyNotReady();
    this.#operations = new Operations(waits);
    this.#outbox = new Outbox(stack, waits);
    this.#messenger = new Messenger(stack, this.#events, this.#outbox, assertUsable);
    this.#messenger.route(Tag.plain, (message) => {
      this.#streams.push(message);
      this.emit('message', message);
    });
    if (state !== undefined) this.#state = this.#attachState(state);
    this.#joined = new Condition(
      waits,
      () => this.#view !== undefined,
      () => 'the first view',
      explain,
    );
    this.#ready = new Condition(
      waits,
      () => this.#isReady(),
      () => 'a leader that a majority follows',
      explain,
    );

    const replication = stack.service('replication');
    const events = this.#events;
    this.#client =
      replication &&
      new MachineClient(
        {
          replication,
          machines: machines.factories,
          env,
          member: name,
          waits,
          events,
          assertUsable,
          whyNotReady: explain,
        },
        {
          statusChanged: () => this.#statusChanged(),
          recovered: (keptUntil) => this.#recovered(keptUntil),
          sessionChanged: (session) => events.push(() => this.#closed ?? this.emit('session', session)),
          reset: () => events.push(() => this.emit('reset')),
        },
      );
    this.#handles = new Handles(machines, this.#client);
    this.#leave = new GracefulLeave(stack, this.#outbox, this.#client);
    this.#internals = {
      env,
      layers,
      stack,
      messenger: this.#messenger,
      waits,
      operations: this.#operations,
      client: this.#client,
      status: () => this.status(),
      leaderChanges: () => this.#leaderChanges,
    };
  }

  protected get internals(): ChannelInternals {
    return this.#internals;
  }

  /** Called by a `connect` that is given a backup, before the stack opens. */
  protected abstract restoreFrom(backup: unknown): void;

  /** Called once, when the member has bound its port and opened its files. */
  protected abstract started(): void;

  /** Called once, when the member has stopped and before its stack closes. */
  protected abstract stopped(): void;

  /** Resolves before `connect` does, once the member has bound its port and opened its files. */
  protected get opening(): Promise<void> | undefined {
    return this.#opening;
  }

  /** The view that listeners last heard of. */
  get view(): View | undefined {
    return this.#view;
  }

  /**
   * Takes the port and the data directory, and resolves at the first view. If it fails, the channel closes.
   * With no `cluster` and no hosts, a member on loopback meets only those of its own project.
   */
  async connect(cluster?: string, options: ConnectOptions = {}): Promise<void> {
    if (cluster !== undefined) checkName('The name of a cluster', cluster);
    checkWaitOptions('connect', options, ['restore', ...WAIT_KEYS]);
    if (this.#closed) throw this.#closed;
    if (this.#opening) throw new QuorateError('BAD_ARGUMENT', 'A channel connects once. Open a new one.');
    if ('restore' in options) this.restoreFrom(options.restore);
    this.#opening = this.#stack.open(cluster ?? DEFAULT_CLUSTER, cluster !== undefined);
    const listening = this.#opening.then(() => {
      this.started();
      this.#events.push(() => this.#closed ?? this.emit('listening'));
    });
    try {
      await Promise.all([listening, this.#joined.wait(options)]);
    } catch (error) {
      await this.close({ graceful: false });
      if (describeHostLimit(error) && !(error instanceof QuorateError))
        throw failureOf('HOST_LIMIT', 'Cannot start', error);
      // If the member stopped itself, the reason says more than "closed".
      throw error instanceof QuorateError && error.code === 'CLOSED' ? (error.cause ?? error) : error;
    }
  }

  /** Resolves when a quorum can serve this member. On a stack with no consensus, at the first view. */
  async ready(options: WaitOptions = {}): Promise<void> {
    this.#assertUsable();
    checkWaitOptions('ready', options);
    await this.#ready.wait(options);
  }

  /** Copies the payload, and resolves once it is accepted for delivery. Waits only when the window is full. */
  send(payload: Uint8Array | string, options: SendOptions = NO_OPTIONS): Promise<void> {
    try {
      if (options !== NO_OPTIONS) checkWaitOptions('send', options, SEND_KEYS);
      return this.#messenger.send(recipientOf(options), Tag.plain, payloadBytes(payload), options);
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  /**
   * The messages from now on, until the channel closes. A reader that falls behind slows the senders down,
   * and past `limits.waitingBytes` its loop throws.
   */
  messages(options: Pick<WaitOptions, 'signal'> = {}): AsyncIterableIterator<ReceivedMessage> {
    checkWaitOptions('messages', options, ['signal']);
    if (this.#closed) throw this.#closed;
    return this.#streams.open(options.signal);
  }

  /** Replaces the `state` with that of an older member, as after a `'gap'`. False if no older member has one. */
  async fetchState(options: WaitOptions = {}): Promise<boolean> {
    this.#assertUsable();
    checkWaitOptions('fetchState', options);
    const transfer = this.#state && this.#stack.service('state');
    if (!transfer)
      throw new QuorateError('BAD_ARGUMENT', 'There is no state to replace. Pass "state" to Channel.open.');
    await this.#joined.wait(options);
    this.#assertUsable();
    return this.#operations.run(options, (end) => {
      transfer.fetch(end);
      return (why, cause) => interruptionError(why, 'the state, which goes on being fetched', cause);
    });
  }

  /** The handle of a machine that was passed to `open`. */
  machine<Name extends keyof Machines & string>(name: Name): MachineHandle<ReturnType<Machines[Name]>> {
    return this.#handles.machine(name) as unknown as MachineHandle<ReturnType<Machines[Name]>>;
  }

  /** The handle of a binary block that is built in, or was passed to `open`. */
  block<M extends Machine>(definition: BinaryBlock<M>): BinaryHandle<M>;
  /** The handle of a block that was passed to `open`. Each call gives the same one. */
  block<M extends BlockMachine>(definition: JsonBlock<M>): MachineHandle<M>;
  block(definition: BlockDefinition): BinaryHandle | MachineHandle {
    return this.#handles.block(definition);
  }

  /** What the topmost layer that provides this service offers, as a layer above it would get it. Undefined if none does. */
  service<Name extends ServiceName>(name: Name): Services[Name] | undefined {
    return this.#stack.service(name);
  }

  /** What this member knows now, and what it waits for if it is not ready. It asks no other member. */
  status(): ChannelStatus {
    const stack = this.#stack;
    const running = stack.started && !stack.supervisor.stopped;
    return {
      name: this.name,
      cluster: this.#opening && stack.cluster,
      self: stack.started ? stack.self : undefined,
      view: this.#view,
      ready: this.#isReady(),
      whyNotReady: this.#whyNotReady(),
      dropped: stack.drops.total,
      ...(running ? stack.service('consensus')?.status() : {}),
      ...(running ? stack.service('replication')?.size() : {}),
    };
  }

  /** Finishes what was accepted, leaves the group, and frees port and files. Sends that still wait reject. */
  close(options: CloseOptions = {}): Promise<void> {
    checkWaitOptions('close', options, ['graceful', 'timeout']);
    const { graceful = true, timeout = DEFAULT_CLOSE_TIMEOUT_MS } = options;
    this.#closed ??= new QuorateError('CLOSED', 'The channel is closed. Open a new one to join again.');
    this.#closing ??= this.#shutDown(this.#closed, graceful, timeout);
    if (!graceful) this.#leave.cutShort();
    return this.#closing;
  }

  /** Closes the channel at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #assertUsable(): void {
    if (this.#closed) throw this.#closed;
    if (!this.#opening) throw new QuorateError('NOT_CONNECTED', 'Call channel.connect() first.');
  }

  #isReady(): boolean {
    if (this.#closed || !this.#view) return false;
    return this.#stack.service('replication')?.isReady() ?? true;
  }

  #whyNotReady(): string | undefined {
    if (this.#isReady()) return undefined;
    return (
      this.#closed?.message ?? (this.#opening ? whyNotReady(this.#stack) : 'Call channel.connect() first.')
    );
  }

  #attachState(state: SharedState): StateExchange {
    const transfer = this.#stack.service('state');
    if (!transfer)
      throw new QuorateError('MISSING_SERVICE', '"state" needs a STATE_TRANSFER layer. Add one above FRAG.');
    const exchange = new StateExchange(state, this.#events, this.#stack.supervisor, () =>
      this.#streams.idle(),
    );
    transfer.attach(exchange);
    return exchange;
  }

  #onView(original: View): void {
    this.#outbox.view(original);
    const view = copyOfView(original);
    this.#events.push(() => {
      this.#view = view;
      this.#joined.check();
      this.#ready.check();
      for (const observer of this.#messenger.observers) observer.view(original);
      if (viewChannel.hasSubscribers) this.#publishView(original);
      this.emit('view', view);
    });
    const isFirst = view.joined.length === view.members.length;
    if (view.merged && !isFirst) this.#events.push(() => this.emit('gap', view));
  }

  #publishView(view: View): void {
    const message: ViewMessage = { member: this.name, cluster: this.#stack.cluster, view: copyOfView(view) };
    viewChannel.publish(message);
  }

  #statusChanged(): void {
    const leader = this.#stack.service('consensus')?.status().leader;
    if (leader !== this.#leader) this.#events.push(() => this.emit('leader', leader));
    if (leader !== this.#leader && leader !== undefined) this.#leaderChanges++;
    this.#leader = leader;
    this.#ready.check();
  }

  #recovered(keptUntil: number): void {
    const writes =
      keptUntil > 0
        ? `Writes that were acknowledged after ${new Date(keptUntil).toISOString()}`
        : 'All earlier writes';
    this.#env.log.warn(
      { keptUntil },
      `The cluster has lost its majority, and goes on with what the survivors held. ${writes} may be lost.`,
    );
    this.#events.push(() => this.emit('recovered', { keptUntil }));
  }

  #fail(cause: unknown): void {
    // The cluster moves to a new version as soon as the last member with older code has left it, which that member still sees.
    if (this.#closed && cause instanceof QuorateError && cause.code === 'MACHINE_TOO_OLD')
      return void this.close({ graceful: false });
    const error = failureOf('INVARIANT_BROKEN', 'A layer threw', cause, LAYER_BUG);
    this.#closed ??= new QuorateError('CLOSED', `The member stopped. ${error.message}`, { cause: error });
    this.#env.log.error({ err: error }, `The member stopped. ${error.message}`);
    // An 'error' that nobody listens to would end the process, and that is not a library's decision.
    this.#events.push(() => this.listenerCount('error') > 0 && this.emit('error', error));
    void this.close({ graceful: false });
  }

  async #shutDown(closed: QuorateError, graceful: boolean, timeoutMs: number): Promise<void> {
    const stack = this.#stack;
    this.#joined.fail(closed);
    this.#ready.fail(closed);
    if (graceful && stack.started && !stack.supervisor.stopped) await this.#leave.run(closed, timeoutMs);
    stack.supervisor.stop();
    this.#outbox.close(closed);
    // Once the port is free, the others take this member for dead and give its locks away. If work under a lock is
    // still running, the label tells them to wait.
    this.#client?.close(closed, () =>
      this.#env.network.holdLabel(labels.work(stack.started ? stack.self.id : '')),
    );
    this.#state?.close();
    this.#operations.close(closed);
    this.stopped();
    this.#events.push(() => {
      for (const observer of this.#messenger.observers) observer.closed();
      this.#streams.end(closed.cause as Error | undefined);
    });
    // A failure to open is reported by `connect`.
    await this.#opening?.catch(() => undefined);
    await stack.close();
    this.#events.push(() => this.emit('close'));
  }
}
