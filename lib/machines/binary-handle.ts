import { callTracing } from '../core/diagnostics.js';
import type { Env } from '../core/env.js';
import { QuorateError } from '../core/errors.js';
import type { Machine, Result } from '../core/machine.js';
import type { Call, CommandBytes, LeaderService, LeaderServicePort } from '../core/services/replication.js';
import type { CommandOptions, ReadOptions } from './call-options.js';
import type { MachineClient, StatusReporter } from './machine-client.js';
import type { ChangeDetails, NoteListener } from './notifications.js';
import type { Session } from './session.js';

const unchanged = (result: Result): Result => result;

/** Calls the machine of a block with `encoding: 'binary'`. Get it from `channel.block`. */
// eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- It comes from the block's definition.
export class BinaryHandle<M extends Machine = Machine> {
  /** This channel's session. */
  readonly session: Session;
  /** This member's name. */
  readonly member: string;
  /** The member's clock and log. Take timers from here, so that the block also runs in the simulator. */
  readonly env: Env;
  readonly #client: MachineClient;

  /** @internal */
  constructor(
    client: MachineClient,
    /** The name of the block. */
    readonly name: string,
  ) {
    this.#client = client;
    ({ session: this.session, member: this.member, env: this.env } = client);
  }

  /** Whether a leader is known, and this member has caught up and has a session. */
  get isReady(): boolean {
    return this.#client.isReady;
  }

  /** The machine's version in the cluster, as far as this member has applied the log. */
  get version(): number {
    return this.#client.versionOf(this.name);
  }

  /** Resolves to what `apply` returned. Do not write to the buffer afterwards. */
  submit(command: Buffer, options?: CommandOptions): Promise<Result> {
    return this.call('command', () => command, unchanged, options);
  }

  /** Resolves to what `query` returned. Do not write to the buffer afterwards. */
  query(query: Buffer, options?: ReadOptions): Promise<Result> {
    return this.call('query', () => query, unchanged, options);
  }

  /**
   * Does a `submit` or a `query` with your own encoding, and creates only one promise. `encode` runs at once. A throw
   * in `encode` or `decode` rejects the call. If the call has options of your own, list all of its options in
   * `optionNames`.
   */
  call<T>(
    kind: Call['kind'],
    encode: () => CommandBytes,
    decode: (result: Result) => T,
    options?: CommandOptions & ReadOptions,
    optionNames?: readonly string[],
  ): Promise<T> {
    return this.#client.call(this.name, kind, encode, decode, options, optionNames);
  }

  /**
   * Submits a command that frees something, such as a lock. It has no timeout, and is queued even if too many calls
   * wait, or if an orderly close is waiting for the session's resources.
   */
  release(command: Buffer): Promise<Result> {
    return this.#client.release(this.name, command);
  }

  /**
   * Queues a call that ends by callback, for a server that cannot afford a promise for each request. The call has no
   * timeout. Set its `machine` to this block's name. Throws if the call is too large, or if too many calls wait and
   * `isExempt` is not set.
   */
  enqueue(call: Call, isExempt = false): void {
    this.#client.enqueue(call, isExempt);
  }

  /**
   * Publishes the wait for a grant on the tracing channel, which does not see what `enqueue` is given.
   * @internal
   */
  traceAcquire(granted: Promise<unknown>): void {
    if (callTracing.hasSubscribers) this.#client.trace(this.name, 'acquire', false, () => granted);
  }

  /** Resolves once this member has applied every write that was acknowledged before the call. */
  catchUp(options: ReadOptions = {}): Promise<void> {
    return this.#client.catchUp(options);
  }

  /**
   * This member's copy of the machine. The copy may be behind, or empty while a snapshot is being restored. Only read
   * it, and do not keep it: a snapshot replaces it.
   */
  local(): M {
    return this.#client.local(this.name) as M;
  }

  /** Calls `listener` with what the machine emits at this member. Returns a function that unsubscribes. */
  subscribe(listener: (event: unknown, details: ChangeDetails) => void): () => void {
    return this.#client.subscribe(this.name, listener);
  }

  /**
   * Calls `listener` when the machine calls `context.notify` with this subject. It is also called, with no note, whenever
   * notes may have been missed: after a snapshot, a client's change of member, or a close. Whatever a later query does not
   * see yet is notified. Returns a function that stops it.
   */
  onNotify(subject: string, listener: NoteListener): () => void {
    return this.#client.notifications.listen(this.name, subject, listener);
  }

  /** Runs `service` beside the block's machine, for what only the leader may decide. Call this before `connect`. */
  setLeaderService(service: LeaderService): LeaderServicePort {
    return this.#client.setLeaderService(this.name, service);
  }

  /** Makes the probes, the metrics and `quorate status` show the state of a server that is built on this block. */
  setStatusReporter(reporter: StatusReporter): void {
    if (this.#client.statusReporter)
      throw new QuorateError(
        'BAD_ARGUMENT',
        'This channel has a status reporter already. Give each server a channel of its own.',
      );
    this.#client.statusReporter = reporter;
  }

  /** Throws unless the channel takes calls: `NOT_CONNECTED` before `connect`, and `CLOSED` after `close`. */
  assertUsable(): void {
    this.#client.assertUsable();
  }
}
