import { refuseArgument } from '../core/arguments.js';
import { callTracing, trace, type CallTrace } from '../core/diagnostics.js';
import type { Env } from '../core/env.js';
import { QuorateError } from '../core/errors.js';
import { limits } from '../core/limits.js';
import type { Machine, MachineFactories, Result } from '../core/machine.js';
import { NO_BYTES } from '../core/message.js';
import { describeValue } from '../core/names.js';
import {
  MACHINE_EVENTS,
  NO_MACHINE,
  type Call,
  type CallService,
  type CommandBytes,
  type LeaderService,
  type LeaderServicePort,
} from '../core/services/replication.js';
import type { Clock } from '../util/clock.js';
import type { EventQueue } from '../util/event-queue.js';
import type { Waits } from '../util/waits.js';
import {
  checkCallOptions,
  COMMAND_KEYS,
  DEFAULT_TIMEOUT_MS,
  READ_KEYS,
  type CommandOptions,
  type ReadOptions,
} from './call-options.js';
import { Notifications, type ChangeDetails } from './notifications.js';
import { outcomeUnknown, PendingCall, type Observer } from './pending-call.js';
import { Session } from './session.js';

/** What a server that is built on a block adds to its member's status. */
export interface StatusReporter {
  /** Shown in place of the member's role in consensus. */
  role(): string | undefined;
  /** Decides the readiness probe. Undefined while the server serves. */
  whyNotReady(): string | undefined;
  /** What an operator should put right, although the server still serves. */
  problem(): string | undefined;
  /** Further metrics, by name. */
  figures(): Record<string, number>;
  /** If the server chooses the voters itself: the reason with which `quorate members` refuses to change them. */
  readonly whyVotersAreFixed?: string;
}

/** What a channel is told of its replicated state. */
export interface MachineClientEvents {
  statusChanged(): void;
  sessionChanged(session: number | undefined): void;
  recovered(keptUntil: number): void;
  reset(): void;
}

export interface MachineClientParts {
  readonly replication: CallService;
  readonly machines: MachineFactories;
  readonly env: Env;
  readonly member: string;
  readonly waits: Waits;
  readonly events: EventQueue;
  /** Throws unless the channel takes calls. */
  readonly assertUsable: () => void;
  readonly whyNotReady: () => string | undefined;
}

type Listener = (event: unknown, details: ChangeDetails) => void;

/** An upper bound: a string's header, and two bytes for each character. */
const costOfKey = (key: string | undefined): number => (key === undefined ? 0 : 64 + 2 * key.length);

const notBytes = (block: string, given: unknown): QuorateError =>
  new QuorateError(
    'BAD_ARGUMENT',
    `Block "${block}" is binary, and takes a Buffer, not ${describeValue(given)}.`,
  );

const onlyAtMembers = (what: string, cure: string): never =>
  refuseArgument(`${what} needs a copy of the state, which only a member has. ${cure}`);

/** Promises and events on top of the replication service. A channel has one, which all its handles share. */
export class MachineClient {
  readonly session: Session;
  readonly notifications: Notifications;
  readonly member: string;
  readonly env: Env;
  readonly assertUsable: () => void;
  statusReporter: StatusReporter | undefined;
  readonly #listeners = new Map<string, Set<Listener>>();
  /** The session that the channel has last been told of. */
  #sessionId: number | undefined;
  /** An orderly close is waiting for the session's resources, which may need the log to let go. */
  #isReleasing = false;
  #isClosed = false;

  constructor(
    private readonly parts: MachineClientParts,
    channel: MachineClientEvents,
  ) {
    const { replication, machines, waits, events } = parts;
    ({ member: this.member, env: this.env, assertUsable: this.assertUsable } = parts);
    this.session = new Session(replication, this.env.clock, waits, this.assertUsable, parts.whyNotReady);
    this.notifications = new Notifications(replication, events);
    replication.attach({
      machines,
      notified: (machine, subject, note, isReplay) =>
        this.notifications.notify(machine, subject, note, isReplay),
      missed: (isReplay) => this.notifications.notifyAll(isReplay),
      statusChanged: () => channel.statusChanged(),
      reset: () => channel.reset(),
      recovered: (keptUntil) => channel.recovered(keptUntil),
      leaseChanged: () => {
        const { id, resources } = this.session;
        if (id !== this.#sessionId) channel.sessionChanged((this.#sessionId = id));
        for (const resource of resources) events.push(() => resource.leaseChanged());
      },
      hasListeners: (machine) => Boolean(this.#listeners.get(machine)?.size),
      event: (machine, event, replayed) => {
        for (const listener of this.#listeners.get(machine) ?? [])
          events.push(() => listener(event, { replayed }));
      },
    });
  }

  get isReady(): boolean {
    return this.parts.replication.isReady();
  }

  /** `encode` runs at once. If it throws for a bad argument, the promise rejects. */
  call<T>(
    machine: string,
    kind: Call['kind'],
    encode: () => CommandBytes,
    decode: (result: Result) => T,
    options?: CommandOptions & ReadOptions,
    keys: readonly string[] = kind === 'command' ? COMMAND_KEYS : READ_KEYS,
    isExempt = false,
    observer?: Observer,
  ): Promise<T> {
    if (callTracing.hasSubscribers && !observer)
      return this.#tracedCall(machine, kind, encode, decode, options, keys, isExempt) as Promise<T>;
    try {
      const { replication, waits } = this.parts;
      if (!(isExempt && this.#isReleasing)) this.assertUsable();
      if (options !== undefined) checkCallOptions(options, keys);
      const bytes = encode();
      if (typeof (bytes as Partial<CommandBytes> | undefined)?.copy !== 'function')
        throw notBytes(machine, bytes);
      const key = options?.idempotencyKey;
      const timeout = options?.timeout ?? DEFAULT_TIMEOUT_MS;
      const cost =
        limits.callOverheadBytes + bytes.length + costOfKey(key) + waits.costOf(timeout, options?.signal);
      const call = new PendingCall(machine, kind, bytes, key, cost, this.parts, decode);
      const promise = call.makePromise();
      if (observer) call.observe(observer);
      if (options?.local && kind === 'query') replication.readLocally(call);
      else replication.call(call, isExempt);
      if (!call.hasEnded) waits.watch(call, timeout, options?.signal);
      return promise;
    } catch (error) {
      observer?.reject(error);
      // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- It is whatever `encode` threw.
      return Promise.reject(error);
    }
  }

  /** Publishes a call on the tracing channel. */
  trace(machine: string, kind: CallTrace['kind'], local: boolean, call: () => Promise<unknown>): void {
    const block = machine === NO_MACHINE ? undefined : machine;
    const isClient = this.parts.replication.listen !== undefined;
    trace(callTracing, { caller: this.member, isClient, block, kind, local }, call);
  }

  /** A closure in `call`, or a wrapper around it, would cost every call something while nobody listens. */
  #tracedCall(
    ...[machine, kind, encode, decode, options, keys, isExempt]: Parameters<MachineClient['call']>
  ): Promise<unknown> {
    let promise!: Promise<unknown>;
    // The trace gets a promise of its own, so that a rejection which the caller forgets stays unhandled.
    const start = (): Promise<void> =>
      new Promise((resolve, reject) => {
        promise = this.call(machine, kind, encode, decode, options, keys, isExempt, { resolve, reject });
      });
    this.trace(machine, kind, kind === 'query' && options?.local === true, start);
    return promise;
  }

  /** A command that frees something, and so must neither time out nor be refused for a full queue. */
  release(machine: string, command: Buffer): Promise<Result> {
    return this.call(
      machine,
      'command',
      () => command,
      (result) => result,
      { timeout: Infinity },
      COMMAND_KEYS,
      true,
    );
  }

  enqueue(call: Call, isExempt: boolean): void {
    this.parts.replication.call(call, isExempt);
  }

  /** Resolves once this member has every write that was acknowledged before the call. */
  catchUp(options: ReadOptions): Promise<void> {
    return this.call(
      NO_MACHINE,
      'query',
      () => NO_BYTES,
      () => undefined,
      options,
    );
  }

  local(name: string): Machine {
    return (
      this.parts.replication.local?.(name) ??
      onlyAtMembers('This call', 'At a client, use a query such as get().')
    );
  }

  versionOf(name: string): number {
    return (
      this.parts.replication.version?.(name) ??
      onlyAtMembers('"version"', 'At a client, ask the machine with a query.')
    );
  }

  setLeaderService(name: string, service: LeaderService): LeaderServicePort {
    return (
      this.parts.replication.setLeaderService?.(name, service) ??
      onlyAtMembers('A leader service', 'Run it at the members.')
    );
  }

  /** As `subscribe`, and at a client too. There it gives the events that are text, and `missed` in place of all others. */
  subscribeToText(machine: string, listener: Listener, missed: unknown): () => void {
    if (!this.parts.replication.listen) return this.subscribe(machine, listener);
    return this.notifications.listen(machine, MACHINE_EVENTS, (note, details) => {
      if (!this.#isClosed) listener(note ?? missed, details);
    });
  }

  /** Returns a function that unsubscribes. */
  subscribe(machine: string, listener: Listener): () => void {
    if (this.parts.replication.listen)
      onlyAtMembers('This listener', "At a client, use a map's watch(), or a block's onNotify().");
    const listeners = this.#listeners.get(machine) ?? new Set();
    this.#listeners.set(machine, listeners.add(listener));
    return () => listeners.delete(listener);
  }

  /**
   * Evicts the session's resources, and resolves once all have let go. After `timeoutMs` it resolves anyway, and the
   * close then leaves the session open. Pass the stack's clock, so that no timer outlives a member that stops
   * meanwhile.
   */
  releaseResources(closed: QuorateError, clock: Clock, timeoutMs: number): Promise<void> {
    const { replication } = this.parts;
    this.#isReleasing = true;
    return new Promise<void>((resolve) => {
      const giveUp = (): void => resolve(replication.keepSession());
      const timer = timeoutMs < 2 ** 31 ? clock.after(timeoutMs, giveUp) : undefined;
      void Promise.allSettled(this.#evictAll(closed, true)).then(() => resolve(timer?.cancel()));
    }).then(() => void (this.#isReleasing = false));
  }

  /**
   * Rejects every call that still waits. If the session still has resources, such as locks, this calls `markWork`. The
   * function that `markWork` returns is called once all resources have let go.
   */
  close(error: QuorateError, markWork: () => () => void): void {
    this.#isReleasing = false;
    this.#isClosed = true;
    // A listener that waits for news queries again, and so learns of the close.
    this.notifications.notifyAll(false);
    const evictions = this.#evictAll(error, false);
    if (evictions.length > 0) void Promise.allSettled(evictions).then(markWork());
    for (const call of this.parts.replication.abandon()) {
      call.reject(
        call.sent
          ? outcomeUnknown(`The ${this.parts.replication.listen ? 'client' : 'channel'} closed`, error.cause)
          : error,
      );
    }
  }

  /** The callback is async so that a throw in a user's resource becomes a rejection, and does not interrupt the close. */
  #evictAll(closed: QuorateError, isOrderly: boolean): Promise<unknown>[] {
    return Array.from(this.session.resources, async (resource) => resource.evict(closed, isOrderly));
  }
}
