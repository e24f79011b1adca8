import { setMaxListeners } from 'node:events';
import type { Env } from '../core/env.js';
import { messageOf } from '../core/errors.js';
import { checkedUrl } from './options.js';
import { isFinal, type Reply } from './protocol.js';

/** The part of `fetch` that is used. */
export type Fetch = (
  url: string,
  init: {
    method: string;
    headers: Record<string, string>;
    body: string;
    signal: AbortSignal;
    redirect: 'manual';
  },
) => Promise<{ readonly status: number; text(): Promise<string> }>;

/** A request that has no final reply yet. */
export interface PendingRequest {
  readonly path: string;
  readonly body: string;
  /** Some copy of the request may have been executed. */
  mayHaveRun: boolean;
  /** Why the latest copy got no final reply. */
  obstacle: string;
}

/** How long to wait for a reply before another replica is asked too. A duplicate request does no harm. */
const WAIT_MS = { first: 2000, most: 20_000 };
/** The method may just be slow, so a request stays open this many times as long as that wait. */
const WAITS_PER_REQUEST = 10;
const PAUSE_MS = { first: 20, most: 2000 };
const MAX_LEARNED_URLS = 64;

const STATUSES: readonly unknown[] = ['OK', 'FAILED', 'REFUSED', 'UNABLE', 'UNKNOWN'];
const NEVER_SENT: readonly unknown[] = ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN'];

/** A proxy in front of the service may answer in its own format. A status below 500 is final, except 408 and 429. */
function replyOf(status: number, text: string): Reply {
  let reply: Partial<Reply> | null = null;
  try {
    reply = JSON.parse(text) as Partial<Reply> | null;
  } catch {
    // The body is not JSON, so the reply is not from the service.
  }
  if (STATUSES.includes(reply?.status) && Array.isArray(reply?.alternatives)) return reply as Reply;
  const isRefusal = status < 500 && status !== 408 && status !== 429;
  const message = `Something other than the service answered with HTTP ${status}: ${text.slice(0, 200)}`;
  return {
    status: isRefusal ? 'REFUSED' : 'UNKNOWN',
    error: { code: 'BAD_REPLY', message },
    alternatives: [],
  };
}

/** Sends one request to replica after replica, until one gives a final reply. */
export class FailoverTransport {
  readonly #given: readonly string[];
  #urls: readonly string[];
  /** The URL that last gave a final reply. */
  #preferredUrl: string;

  constructor(
    urls: readonly string[],
    private readonly env: Pick<Env, 'clock' | 'random'>,
    private readonly fetch: Fetch,
    private readonly headers: Record<string, string>,
  ) {
    this.#given = this.#urls = urls;
    this.#preferredUrl = urls[Math.floor(env.random.fraction() * urls.length)] as string;
  }

  /** Resolves to the final reply, or to undefined if the signal aborts first. */
  async deliver(request: PendingRequest, given: AbortSignal): Promise<Reply | undefined> {
    const ended = new AbortController();
    const end = (): void => ended.abort(given.reason);
    const { signal } = ended;
    setMaxListeners(0, signal);
    given.addEventListener('abort', end);
    let final: Reply | undefined;
    const ask = async (url: string, waitMs: number): Promise<void> => {
      const reply = await this.#post(url, request, waitMs * WAITS_PER_REQUEST, signal);
      if (!reply || signal.aborted) return;
      if (!isFinal(reply)) return this.#learn(url, reply.alternatives);
      [final, this.#preferredUrl] = [reply, url];
      end();
    };

    const tried = new Set<string>();
    const asked: Promise<void>[] = [];
    for (let [waitMs, pauseMs] = [WAIT_MS.first, PAUSE_MS.first]; !signal.aborted && !given.aborted;) {
      const url = [this.#preferredUrl, ...this.#urls].find((candidate) => !tried.has(candidate));
      if (url === undefined) {
        await this.#sleep(pauseMs * (0.5 + this.env.random.fraction()), signal);
        pauseMs = Math.min(2 * pauseMs, PAUSE_MS.most);
        waitMs = Math.min(1.5 * waitMs, WAIT_MS.most);
        tried.clear();
        continue;
      }
      tried.add(url);
      const asking = ask(url, waitMs);
      asked.push(asking);
      await this.#sleep(waitMs, signal, asking);
    }
    given.removeEventListener('abort', end);
    // Wait for the aborted requests too, so that they can set `mayHaveRun`.
    await Promise.all(asked);
    return final;
  }

  async #post(
    url: string,
    request: PendingRequest,
    waitMs: number,
    signal: AbortSignal,
  ): Promise<Reply | undefined> {
    const attempt = new AbortController();
    const abort = (): void => attempt.abort(new Error('no reply came in time'));
    const timer = this.env.clock.after(waitMs, abort);
    signal.addEventListener('abort', abort);
    try {
      const { fetch, headers } = this;
      const response = await fetch(`${url}/${request.path}`, {
        method: 'POST',
        headers,
        body: request.body,
        signal: attempt.signal,
        redirect: 'manual',
      });
      const reply = replyOf(response.status, await response.text());
      request.mayHaveRun ||= reply.status === 'UNKNOWN';
      request.obstacle = `${url} said: ${reply.error?.message ?? reply.status}`;
      return reply;
    } catch (error) {
      const cause = (error as Error).cause ?? error;
      request.mayHaveRun ||= !NEVER_SENT.includes((cause as { code?: unknown }).code);
      request.obstacle = `At ${url}: ${messageOf(cause)}.`;
      return undefined;
    } finally {
      timer.cancel();
      signal.removeEventListener('abort', abort);
    }
  }

  /** An HTTPS replica's alternatives must be HTTPS too, because the client's headers may hold secrets. */
  #learn(from: string, alternatives: readonly unknown[]): void {
    const learned = alternatives.slice(0, MAX_LEARNED_URLS).flatMap((url) => {
      try {
        return checkedUrl(url);
      } catch {
        return [];
      }
    });
    const safe = learned.filter((url) => url.startsWith('https:') || from.startsWith('http:'));
    if (safe.length > 0) this.#urls = [...new Set([...safe, from, ...this.#given])];
  }

  #sleep(delayMs: number, signal: AbortSignal, orUntil?: Promise<void>): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        timer.cancel();
        signal.removeEventListener('abort', wake);
        resolve();
      };
      const timer = this.env.clock.after(delayMs, wake);
      signal.addEventListener('abort', wake);
      void orUntil?.then(wake);
    });
  }
}
