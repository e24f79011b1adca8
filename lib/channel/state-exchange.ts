import { Buffer } from 'node:buffer';
import { Readable } from 'node:stream';
import { messageOf, QuorateError } from '../core/errors.js';
import type { StateHost, StateInlet, StateOutlet, StateProgress } from '../core/services/state-transfer.js';
import { payloadBytes } from '../core/arguments.js';
import type { EventQueue } from '../util/event-queue.js';
import type { Supervisor } from '../core/supervisor.js';

/** A part of a shared state. */
export type Chunk = Uint8Array | string;
/** A shared state, whole or in parts. */
export type Chunks = Chunk | Iterable<Chunk> | AsyncIterable<Chunk>;

/** State that the application builds from the group's multicasts, and hands to members that join. */
export interface SharedState {
  /** Gives the state, whole or in chunks. No message or view is delivered until the last chunk is taken. */
  get(): Chunks | Promise<Chunks>;
  /**
   * Replaces the whole state with these chunks, which are cut as `get` cut them. If the provider is lost,
   * the iteration throws and `set` is called again.
   */
  set(chunks: AsyncIterable<Buffer>): void | Promise<void>;
}

export function checkSharedState(state: SharedState): void {
  const given = state as Partial<SharedState> | null;
  if (typeof given?.get === 'function' && typeof given.set === 'function') return;
  throw new QuorateError('BAD_ARGUMENT', '"state" must have two methods: get() and set(chunks).');
}

/** Runs the application's `get` and `set` for STATE_TRANSFER, each at its place in the event queue. */
export class StateExchange implements StateHost {
  /** A `set` that was cut off must have ended before the next begins. */
  #lastSet: Promise<unknown> = Promise.resolve();
  #abortLast: (() => void) | undefined;
  #wakeWriter: (() => void) | undefined;

  constructor(
    private readonly state: SharedState,
    private readonly events: EventQueue,
    private readonly supervisor: Supervisor,
    /** Resolves when the readers of `messages()` have caught up with the listeners. */
    private readonly readersIdle: () => Promise<unknown>,
  ) {}

  provide(outlet: StateOutlet): void {
    this.#provide(outlet).then(
      () => this.supervisor.run(() => outlet.end()),
      (error: unknown) => this.supervisor.run(() => outlet.end(`"get" failed: ${messageOf(error)}`)),
    );
  }

  receive(progress: StateProgress): StateInlet {
    // The layer's window bounds what waits here.
    const arrived = new Readable({ objectMode: true, read: () => undefined }).on('error', () => undefined);
    const previous = this.#lastSet;
    this.#lastSet = this.#set(previous, arrived, progress).then(
      () => this.supervisor.run(() => progress.installed()),
      (cause: unknown) => {
        const error = new QuorateError('STATE_FAILED', `The "set" of the state failed: ${messageOf(cause)}`, {
          cause,
        });
        this.supervisor.run(() => progress.failed(error));
      },
    );
    const abort = (): void =>
      void arrived.destroy(new QuorateError('STATE_FAILED', 'The transfer was cut off.'));
    this.#abortLast = abort;
    return { chunk: (bytes) => void arrived.push(bytes), end: () => void arrived.push(null), abort };
  }

  /** Lets a `get` or `set` that is under way end, so that it can release what it holds. */
  close(): void {
    this.#abortLast?.();
    this.#wakeWriter?.();
  }

  async #earlierEventsHandled(): Promise<void> {
    await new Promise<void>((resolve) => this.events.push(resolve));
    await this.readersIdle();
  }

  async #provide(outlet: StateOutlet): Promise<void> {
    const isWanted = (): boolean => outlet.isOpen && !this.supervisor.stopped;
    await this.#earlierEventsHandled();
    this.supervisor.run(() => outlet.begin());
    if (!isWanted()) return;
    const chunks = await this.state.get();
    if ((chunks as Chunks | undefined) === undefined)
      throw new Error('it returned nothing. Return bytes, a string, or an iterable of them');
    for await (const chunk of typeof chunks === 'string' || chunks instanceof Uint8Array
      ? [chunks]
      : chunks) {
      if (!isWanted()) return;
      const copy = Buffer.from(payloadBytes(chunk));
      await new Promise<void>((ready) => {
        this.#wakeWriter = ready;
        this.supervisor.run(() => outlet.write(copy, ready));
      });
      if (!isWanted()) return;
    }
  }

  async #set(previous: Promise<unknown>, arrived: Readable, progress: StateProgress): Promise<void> {
    const { supervisor } = this;
    const reading = { isDone: false };
    async function* chunks(): AsyncIterable<Buffer> {
      for await (const chunk of arrived as AsyncIterable<Buffer>) {
        supervisor.run(() => progress.consumed(chunk));
        yield chunk;
      }
      reading.isDone = true;
    }

    await Promise.all([previous, this.#earlierEventsHandled()]);
    if (arrived.destroyed) return;
    supervisor.run(() => progress.replacing());
    await this.state.set(chunks());
    if (!reading.isDone)
      throw new Error(
        'it returned before the last chunk. Read them all, with `for await (const chunk of chunks)`',
      );
  }
}
