import { QuorateError } from '../core/errors.js';
import type { Call, Machine, MachineFactories, Replication, Result } from '../core/replication.js';
import { notAChannel } from './arguments.js';
import type { EventQueue } from './event-queue.js';
import { checkWaitOptions, interruptionError } from './waits.js';
import type { Interruption, Waiter, WaitOptions, Waits } from './waits.js';

/** Long enough to ride out elections and restarts. */
const DEFAULT_TIMEOUT_MS = 30_000;

const outcomeUnknown = (what: string, cause?: unknown): QuorateError =>
  new QuorateError(
    'OUTCOME_UNKNOWN',
    `${what} after the command had left this member. It takes effect once or not at all: read the state to learn which.`,
    { cause },
  );

class PendingCall<T> implements Call, Waiter {
  sent = false;
  withdrawn = false;
  ticket: Waiter['ticket'];

  constructor(
    readonly machine: string,
    readonly kind: Call['kind'],
    readonly bytes: Buffer,
    private readonly waits: Waits,
    private readonly decode: (result: Result) => T,
    private readonly fulfil: (value: T) => void,
    private readonly refuse: (error: unknown) => void,
  ) {}

  resolve(result: Result): void {
    if (this.withdrawn) return;
    this.waits.release(this);
    try {
      this.fulfil(this.decode(result));
    } catch (error) {
      this.refuse(error);
    }
  }

  reject(error: QuorateError): void {
    this.waits.release(this);
    this.refuse(error);
  }

  interrupt(why: Interruption, cause?: unknown): void {
    this.withdrawn = true;
    if (this.sent) this.refuse(outcomeUnknown(why === 'TIMEOUT' ? 'Timed out' : 'Aborted', cause));
    else this.refuse(interruptionError(why, 'a leader that a majority follows, so nothing was done', cause));
  }
}

export interface MachineClientParts {
  readonly replication: Replication;
  readonly machines: MachineFactories;
  readonly waits: Waits;
  readonly events: EventQueue;
  /** Throws unless the channel takes calls. */
  assertUsable(): void;
  statusChanged(): void;
}

/** Promises and events on top of the replication service. Blocks and machine handles are built on it. */
export class MachineClient {
  readonly #listeners = new Map<string, Set<(event: unknown) => void>>();

  constructor(private readonly parts: MachineClientParts) {
    parts.replication.attach({
      machines: parts.machines,
      statusChanged: () => parts.statusChanged(),
      event: (machine, event) => {
        for (const listener of this.#listeners.get(machine) ?? []) parts.events.push(() => listener(event));
      },
    });
  }

  /** `encode` runs at once. If it throws for a bad argument, the promise rejects. */
  call<T>(
    machine: string,
    kind: Call['kind'],
    encode: () => Buffer,
    decode: (result: Result) => T,
    options?: WaitOptions,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      const { replication, waits } = this.parts;
      this.parts.assertUsable();
      if (options !== undefined) checkWaitOptions('This call', options);
      const call = new PendingCall(machine, kind, encode(), waits, decode, resolve, reject);
      replication.call(call);
      waits.watch(call, options?.timeout ?? DEFAULT_TIMEOUT_MS, options?.signal);
    });
  }

  local(machine: string): Machine | undefined {
    return this.parts.replication.local(machine);
  }

  /** Returns a function that unsubscribes. */
  subscribe(machine: string, listener: (event: unknown) => void): () => void {
    const listeners = this.#listeners.get(machine) ?? new Set();
    this.#listeners.set(machine, listeners.add(listener));
    return () => listeners.delete(listener);
  }

  /** Ends every call that still waits. */
  close(error: QuorateError): void {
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
