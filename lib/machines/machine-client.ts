import { compactIfSlice, expand, type CompactBytes } from '../util/compact-bytes.js';
import type { Clock } from '../util/clock.js';
import type { Logger, Memory } from '../core/env.js';
import { invariant, QuorateError } from '../core/errors.js';
import { limits } from '../core/limits.js';
import { NO_BYTES } from '../core/message.js';
import { checkName } from '../core/names.js';
import { NO_MACHINE } from '../core/services/replication.js';
import type { Call, Replication } from '../core/services/replication.js';
import type { Machine, MachineFactories, Result } from '../core/machine.js';
import { flagOf, notAChannel } from '../core/arguments.js';
import type { EventQueue } from '../util/event-queue.js';
import { checkWaitOptions, interruptionError, WAIT_KEYS } from '../core/wait-options.js';
import type { Interruption, Waiter, Waits } from '../util/waits.js';
import type { WaitOptions } from '../core/wait-options.js';

/** Long enough to ride out elections and restarts. */
export const DEFAULT_TIMEOUT_MS = 30_000;

export interface CommandOptions extends WaitOptions {
  /** A later command with the same key, from any member, is not applied again, and gets this one's outcome. */
  readonly idempotencyKey?: string;
}

export interface ReadOptions extends WaitOptions {
  /** Reads this member's copy at once, which needs no quorum and may be out of date. */
  readonly local?: boolean | undefined;
}

/** The second argument of a `'change'` listener. */
export interface ChangeDetails {
  /** The change was made before this member joined or restarted, and its copy is only catching up. */
  readonly replayed: boolean;
}

type Listener = (event: unknown, details: ChangeDetails) => void;

export type CallOptions = CommandOptions & ReadOptions & { readonly givesBack?: boolean };

export const COMMAND_KEYS = ['idempotencyKey', ...WAIT_KEYS];
const READ_KEYS = ['local', ...WAIT_KEYS];

/** Something that holds on to this channel's session, such as a lock. */
export interface SessionResource {
  leaseChanged(): void;
  /** The channel is closing. Resolves once it has let go. */
  evict(closed: QuorateError): Promise<unknown>;
}

const outcomeUnknown = (what: string, cause?: unknown): QuorateError =>
  new QuorateError(
    'OUTCOME_UNKNOWN',
    `${what} after the command had left this member. It takes effect once or not at all: read the state to learn which.`,
    { cause },
  );

const ignore = (): void => undefined;

/** A string's header, and two bytes for each character at most. */
const costOfKey = (key: string | undefined): number => (key === undefined ? 0 : 64 + 2 * key.length);

class PendingCall<T> implements Call, Waiter {
  sent = false;
  withdrawn = false;
  hasEnded = false;
  registration: Waiter['registration'];

  constructor(
    readonly machine: string,
    readonly kind: Call['kind'],
    private stored: CompactBytes,
    readonly idempotencyKey: string | undefined,
    readonly cost: number,
    private readonly parts: Pick<MachineClientParts, 'waits' | 'replication'>,
    private readonly decode: (result: Result) => T,
    private fulfil: (value: T) => void,
    private refuse: (error: unknown) => void,
  ) {}

  get bytes(): Buffer {
    return expand(this.stored);
  }

  compact(): void {
    this.stored = compactIfSlice(this.bytes);
  }

  resolve(result: Result): void {
    if (this.withdrawn) return;
    this.hasEnded = true;
    this.parts.waits.release(this);
    try {
      this.fulfil(this.decode(result));
    } catch (error) {
      this.refuse(error);
    }
  }

  reject(error: QuorateError): void {
    this.hasEnded = true;
    this.parts.waits.release(this);
    this.refuse(error);
  }

  interrupt(why: Interruption, cause?: unknown): void {
    this.withdrawn = true;
    if (this.sent) this.refuse(outcomeUnknown(why === 'TIMEOUT' ? 'Timed out' : 'Aborted', cause));
    else this.refuse(interruptionError(why, this.#awaited(), cause));
    // It may stay in a queue for long, and these would keep the promise and its error alive.
    this.fulfil = this.refuse = ignore;
  }

  #awaited(): string {
    const obstacle = this.parts.replication.obstacle(this.machine);
    return obstacle
      ? `${obstacle} Nothing was done`
      : 'a leader that a majority follows, so nothing was done';
  }
}

function checkCallOptions(options: CallOptions, keys: readonly string[]): void {
  checkWaitOptions('This call', options, keys);
  flagOf('local', options.local);
  // A key that is undefined by mistake must not turn a retry into a second write.
  if ('idempotencyKey' in options) checkName('idempotencyKey', options.idempotencyKey);
}

export interface MachineClientParts {
  readonly replication: Replication;
  readonly machines: MachineFactories;
  readonly clock: Clock;
  readonly memory: Memory | undefined;
  readonly log: Logger;
  readonly member: string;
  readonly waits: Waits;
  readonly events: EventQueue;
  /** Throws unless the channel takes calls. */
  assertUsable(): void;
  statusChanged(): void;
  sessionChanged(session: number | undefined): void;
  recovered(keptUntil: number): void;
  reset(): void;
}

/** Promises and events on top of the replication service. Blocks and machine handles are built on it. */
export class MachineClient {
  readonly #listeners = new Map<string, Set<Listener>>();

  #session: number | undefined;

  readonly resources = new Set<SessionResource>();

  constructor(readonly parts: MachineClientParts) {
    parts.replication.attach({
      machines: parts.machines,
      statusChanged: () => parts.statusChanged(),
      reset: () => parts.reset(),
      recovered: (keptUntil) => parts.recovered(keptUntil),
      leaseChanged: () => {
        const { session } = parts.replication.lease();
        if (session !== this.#session) parts.sessionChanged((this.#session = session));
        for (const resource of this.resources) parts.events.push(() => resource.leaseChanged());
      },
      hasListeners: (machine) => Boolean(this.#listeners.get(machine)?.size),
      event: (machine, event, replayed) => {
        for (const listener of this.#listeners.get(machine) ?? [])
          parts.events.push(() => listener(event, { replayed }));
      },
    });
  }

  /** `encode` runs at once. If it throws for a bad argument, the promise rejects. */
  call<T>(
    machine: string,
    kind: Call['kind'],
    encode: () => Buffer,
    decode: (result: Result) => T,
    options?: CallOptions,
    keys = kind === 'command' ? COMMAND_KEYS : READ_KEYS,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      const { replication, waits } = this.parts;
      this.parts.assertUsable();
      if (options !== undefined) checkCallOptions(options, keys);
      const bytes = encode();
      const key = options?.idempotencyKey;
      const timeout = options?.timeout ?? DEFAULT_TIMEOUT_MS;
      const cost =
        limits.callOverheadBytes + bytes.length + costOfKey(key) + waits.costOf(timeout, options?.signal);
      const call = new PendingCall(machine, kind, bytes, key, cost, this.parts, decode, resolve, reject);
      if (options?.local) replication.readLocally(call);
      else replication.call(call, options?.givesBack);
      if (!call.hasEnded) waits.watch(call, timeout, options?.signal);
    });
  }

  /** A command that frees something, and so must neither time out nor be refused for a full queue. */
  giveBack(machine: string, encode: () => Buffer): Promise<void> {
    const options = { timeout: Infinity, givesBack: true };
    return this.call(machine, 'command', encode, () => undefined, options, Object.keys(options));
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

  local<M extends Machine>(name: string, kind: new () => M): M {
    const machine = this.parts.replication.local(name);
    invariant(machine instanceof kind, `The machine "${name}" is not the block's own.`);
    return machine;
  }

  /** Returns a function that unsubscribes. */
  subscribe(machine: string, listener: Listener): () => void {
    const listeners = this.#listeners.get(machine) ?? new Set();
    this.#listeners.set(machine, listeners.add(listener));
    return () => listeners.delete(listener);
  }

  /**
   * Resolves once nothing relies on the session any more. If that takes too long, the session is kept.
   * `clock` is the stack's, so that no timer outlives a member that stops meanwhile.
   */
  releaseResources(closed: QuorateError, clock: Clock, patienceMs: number): Promise<void> {
    const { replication } = this.parts;
    return new Promise<void>((resolve) => {
      const giveUp = (): void => resolve(replication.keepSession());
      const timer = patienceMs < 2 ** 31 ? clock.after(patienceMs, giveUp) : undefined;
      void Promise.all([...this.resources].map((resource) => resource.evict(closed))).then(() =>
        resolve(timer?.cancel()),
      );
    });
  }

  /** Ends every call that still waits. `markWork` is called if work under a lock goes on, and its result when that has ended. */
  close(error: QuorateError, markWork: () => () => void): void {
    const evictions = [...this.resources].map((resource) => resource.evict(error));
    if (evictions.length > 0) void Promise.all(evictions).then(markWork());
    for (const call of this.parts.replication.abandon()) {
      call.reject(call.sent ? outcomeUnknown('The channel closed', error.cause) : error);
    }
  }
}

/** The key under which a channel gives blocks its machine client. Not part of the public API. */
export const machineClient = Symbol('machineClient');

export interface HostsMachines {
  [machineClient](user: string): MachineClient;
}

/** `block` names the caller in errors. */
export function clientOf(channel: HostsMachines, block: string): MachineClient {
  if (typeof (channel as Partial<HostsMachines> | undefined)?.[machineClient] === 'function')
    return channel[machineClient](block);
  return notAChannel(block, channel);
}
