import { QuorateError, type ErrorCode } from '../../core/errors.js';
import { Feed, type Changes, type Waiter, type WatchPort } from './feed.js';
import { ALL_MAPS } from './history.js';
import { presentRevision, readPage } from './page-reader.js';
import type { Page } from './pages.js';

/** After these, the same query may succeed. */
const PASSING: readonly ErrorCode[] = ['READ_OVERTAKEN', 'OUTCOME_UNKNOWN', 'OVERLOADED'];
const RETRY_MS = 100;

export interface WatchRequest {
  readonly map: string;
  readonly prefix: string;
  /** Undefined for the present revision. */
  readonly from: number | undefined;
  readonly signal: AbortSignal | undefined;
}

/**
 * Pulls pages of changes, and waits at the map's feed when it has all. So it holds one page however slow its reader is,
 * and all that it needs to go on after any fault is the revision that it has reached.
 */
export class Watch<Event> implements AsyncIterableIterator<Event, undefined> {
  readonly #stop = new AbortController();
  readonly #events: AsyncGenerator<Event, undefined>;
  #revision: number | undefined;
  #waiting: { readonly feed: Feed; readonly waiter: Waiter } | undefined;

  constructor(
    private readonly block: WatchPort,
    private readonly request: WatchRequest,
    private readonly eventOf: (item: Page['items'][number]) => Event,
  ) {
    this.#revision = request.from;
    // "Now" is this moment, in the order of the channel's calls, and not when the loop begins.
    const start =
      request.from ?? presentRevision(block, request.map, { signal: this.#stop.signal, timeout: Infinity });
    if (typeof start !== 'number') start.catch(() => undefined);
    this.#events = this.#run(start);
  }

  get revision(): number | undefined {
    return this.#waiting?.feed.revisionOf(this.#waiting.waiter) ?? this.#revision;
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
    this.#waiting?.feed.dismiss(this.#waiting.waiter);
  };

  #isStopped(): boolean {
    return this.#stop.signal.aborted;
  }

  async *#run(start: number | Promise<number>): AsyncGenerator<Event, undefined> {
    const { map, signal } = this.request;
    const feed = Feed.acquire(this.block, map);
    signal?.addEventListener('abort', this.#end);
    if (signal?.aborted) this.#end();
    try {
      let from = (this.#revision = await start);
      for (let more = true, isFirst = true; !this.#isStopped(); isFirst = false) {
        const changes: Changes = await (more ? this.#read(from, !isFirst) : this.#wait(feed, from));
        for (const item of changes.items) {
          if (this.#isStopped()) return;
          const event = this.eventOf(item);
          this.#revision = item.revision;
          yield event;
        }
        from = this.#revision = changes.revision;
        more = changes.more;
      }
    } catch (error) {
      const isClose = error instanceof QuorateError && error.code === 'CLOSED' && error.cause === undefined;
      if (!isClose && !this.#isStopped()) throw error;
    } finally {
      feed.release();
      signal?.removeEventListener('abort', this.#end);
    }
  }

  #wait(feed: Feed, from: number): Promise<Changes> {
    return new Promise((resolve) => {
      const wake = (changes: Changes): void => {
        this.#waiting = undefined;
        // The feed may have passed over much that did not match.
        this.#revision = changes.items[0] ? changes.items[0].revision - 1 : changes.revision;
        resolve(changes);
      };
      this.#waiting = { feed, waiter: { prefix: this.request.prefix, from, wake } };
      feed.add(this.#waiting.waiter);
    });
  }

  async #read(from: number, local: boolean): Promise<Page> {
    const { map, prefix } = this.request;
    for (const { signal } = this.#stop; ;) {
      try {
        return await readPage(
          this.block,
          { type: 'changes', map, prefix, from, isKeysOnly: false },
          { local, signal, timeout: Infinity },
        );
      } catch (error) {
        if (!(error instanceof QuorateError) || signal.aborted) throw error;
        // A copy that is behind does not know the revision yet. Only a linearizable read can tell that it is lost.
        if (error.code === 'COMPACTED' && local) local = false;
        else if (!PASSING.includes(error.code)) throw error;
        else if (error.code === 'OVERLOADED') await this.#pause();
      }
    }
  }

  /** A close cancels timers, so its notification ends the pause too. */
  #pause(): Promise<void> {
    return new Promise((resolve) => {
      const end = (): void => {
        timer.cancel();
        resolve(stopListening());
      };
      const timer = this.block.env.clock.after(RETRY_MS, end);
      const stopListening = this.block.onNotify(ALL_MAPS, end);
    });
  }
}
