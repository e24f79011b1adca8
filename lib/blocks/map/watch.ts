import { QuorateError, type ErrorCode } from '../../core/errors.js';
import type { BinaryHandle } from '../../machines/binary-handle.js';
import { readPage } from './page-reader.js';
import type { Page } from './pages.js';

/** After these, the same query may succeed. */
const PASSING: readonly ErrorCode[] = ['READ_OVERTAKEN', 'TIMEOUT', 'OUTCOME_UNKNOWN', 'OVERLOADED'];
const RETRY_MS = 100;

export interface WatchRequest {
  readonly map: string;
  readonly prefix: string;
  /** Null for the present revision. */
  readonly from: number | null;
  readonly signal: AbortSignal | undefined;
}

/**
 * Pulls pages of changes, and sleeps when it has all. So it holds one page however slow its reader is, and all that
 * it needs to go on after any fault is the revision that it has reached.
 */
export class Watch<Event> implements AsyncIterableIterator<Event, undefined> {
  readonly #stop = new AbortController();
  readonly #events: AsyncGenerator<Event, undefined>;
  /** Something may have changed since the last query began. */
  #hasNews = true;
  #endSleep: (() => void) | undefined;

  constructor(
    private readonly block: Pick<BinaryHandle, 'call' | 'submit' | 'onNotify' | 'env'>,
    private readonly request: WatchRequest,
    private readonly eventOf: (item: Page['items'][number]) => Event,
  ) {
    // "Now" is this moment, in the order of the channel's calls, and not when the loop begins.
    const start = request.from === null ? this.#read(null, false) : undefined;
    start?.catch(() => undefined);
    this.#events = this.#run(start);
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<IteratorResult<Event, undefined>> {
    return this.#events.next();
  }

  /** Also ends a `next` that waits, which a generator alone would not. */
  return(): Promise<IteratorResult<Event, undefined>> {
    this.#end();
    return this.#events.return(undefined);
  }

  readonly #end = (): void => {
    this.#stop.abort();
    this.#wake();
  };

  readonly #wake = (): void => {
    this.#hasNews = true;
    this.#endSleep?.();
  };

  #isStopped(): boolean {
    return this.#stop.signal.aborted;
  }

  async *#run(start: Promise<Page> | undefined): AsyncGenerator<Event, undefined> {
    const { map, signal } = this.request;
    let { from } = this.request;
    const stopListening = this.block.onNotify(map, this.#wake);
    signal?.addEventListener('abort', this.#end);
    if (signal?.aborted) this.#end();
    try {
      for (let local = false; !this.#isStopped(); start = undefined) {
        if (!start) this.#hasNews = false;
        let page: Page;
        try {
          page = await (start ?? this.#read(from, local));
        } catch (error) {
          if (this.#isStopped()) return;
          if (!(error instanceof QuorateError)) throw error;
          if (error.code === 'CLOSED' && error.cause === undefined) return;
          // A copy that is behind does not know the revision yet. Only a linearizable read can tell that it is lost.
          if (error.code === 'COMPACTED' && local) local = false;
          else if (PASSING.includes(error.code)) await this.#sleep(RETRY_MS);
          else throw error;
          continue;
        }
        for (const item of page.items) {
          if (this.#isStopped()) return;
          yield this.eventOf(item);
        }
        [from, local] = [page.revision, true];
        if (!page.more) await this.#sleep();
      }
    } finally {
      stopListening();
      signal?.removeEventListener('abort', this.#end);
    }
  }

  #read(from: number | null, local: boolean): Promise<Page> {
    const { map, prefix } = this.request;
    const options = { local, signal: this.#stop.signal, timeout: Infinity };
    return readPage(this.block, { type: 'changes', map, prefix, from }, options);
  }

  async #sleep(mostMs?: number): Promise<void> {
    if (this.#hasNews) return;
    const timer = mostMs === undefined ? undefined : this.block.env.clock.after(mostMs, this.#wake);
    await new Promise<void>((resolve) => (this.#endSleep = resolve));
    timer?.cancel();
  }
}
