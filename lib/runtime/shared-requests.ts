import { setMaxListeners } from 'node:events';

interface Request<T> {
  readonly answer: Promise<T[]>;
  readonly unwanted: AbortController;
  callers: number;
}

/**
 * Lets callers share one request, since discovery asks faster than a slow server answers. The request is aborted when
 * its last caller gives up.
 */
export class SharedRequests<T> {
  readonly #underWay = new Map<string, Request<T>>();

  /** Resolves to an empty array if the request fails, or the signal is aborted. `failed` is given the error first. */
  ask(
    key: string,
    signal: AbortSignal | undefined,
    start: (unwanted: AbortSignal) => Promise<T[]>,
    failed?: (error: unknown) => void,
  ): Promise<T[]> {
    if (signal?.aborted) return Promise.resolve([]);
    const request = this.#underWay.get(key) ?? this.#start(key, start);
    request.callers++;
    return new Promise((resolve) => {
      const end = (answer: T[]): void => {
        signal?.removeEventListener('abort', giveUp);
        resolve(answer);
      };
      const giveUp = (): void => {
        end([]);
        if (--request.callers > 0) return;
        this.#forget(key, request);
        request.unwanted.abort();
      };
      if (signal) setMaxListeners(0, signal);
      signal?.addEventListener('abort', giveUp);
      void request.answer.then(end, (error: unknown) => {
        if (!signal?.aborted) failed?.(error);
        end([]);
      });
    });
  }

  #start(key: string, start: (unwanted: AbortSignal) => Promise<T[]>): Request<T> {
    const unwanted = new AbortController();
    const answer = start(unwanted.signal).finally(() => this.#forget(key, request));
    const request: Request<T> = { answer, unwanted, callers: 0 };
    this.#underWay.set(key, request);
    return request;
  }

  #forget(key: string, request: Request<T>): void {
    if (this.#underWay.get(key) === request) this.#underWay.delete(key);
  }
}
