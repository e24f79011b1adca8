import type { EventEmitter } from 'node:events';
import type { ServerResponse } from 'node:http';
import { messageOf } from '../core/errors.js';
import type { BlockHost } from '../machines/block.js';
import type { StoreOptions } from './stores/options.js';
import '../util/bundle-require.cjs';
import base from './stores/session-base.cjs';
import { Sessions, type SessionStoreOptions } from './stores/sessions.js';

export type { SessionStoreOptions, StoreOptions };

/** A session, as express-session or @fastify/session and your application declare it. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- It must fit both hosts, and only one is installed.
export type SessionData = any;

/** Gets an error, or null and the result. */
export type SessionCallback<T = void> = (error: Error | null, result?: T) => void;

/** What a store inherits from express-session, if that is installed. */
export interface ExpressStore extends EventEmitter {
  /** Destroys the request's session, and gives it a new one. */
  regenerate(request: object, callback: (error?: Error) => void): void;
  /** Gives a session with the methods of `request.session`. */
  load(id: string, callback: SessionCallback<SessionData>): void;
  /** Makes `request.session` from stored data. */
  createSession(request: object, session: SessionData): SessionData;
}

const Store = base as new () => ExpressStore;

/** express-session calls `destroy` with no callback and drops the promise, and that must not end the process. */
const warn: SessionCallback<unknown> = (error) => {
  if (error) process.emitWarning(`A call to the session store failed: ${messageOf(error)}`);
};

function report<T>(promise: Promise<T>, callback: SessionCallback<T> = warn): Promise<T> {
  promise.then((result) => callback(null, result), callback);
  return promise;
}

/**
 * express-session sends all but the last byte of a response while it saves. A browser follows a redirect at once, and
 * could ask another worker before a majority has the session. So the response stays corked until then.
 */
function holdingResponse(session: object, saved: Promise<void>): Promise<void> {
  const response = (session as { req?: { res?: Partial<ServerResponse> } } | undefined)?.req?.res;
  if (!response?.cork || response.writableEnded) return saved;
  response.cork();
  // Ending a response uncorks it, and its socket may then serve the next.
  return saved.finally(() => response.writableEnded || response.uncork?.());
}

/**
 * A store for express-session and @fastify/session: `session({ store: new SessionStore(channel) })`. Each method takes a
 * callback, and also returns a promise. When the store is full, it evicts only sessions that hold no data.
 */
export class SessionStore extends Store {
  readonly #sessions: Sessions;

  /** Takes a `Channel` or a `Client`. */
  constructor(channel: BlockHost, options: SessionStoreOptions = {}) {
    super();
    this.#sessions = new Sessions(channel, options);
  }

  /** Gives the session, or null if there is none. */
  get(id: string, callback?: SessionCallback<SessionData>): Promise<SessionData> {
    return report(this.#sessions.get(id), callback);
  }

  /** Saves a session until its cookie expires. If that time has passed, it destroys the session. */
  set(id: string, session: object, callback?: SessionCallback): Promise<void> {
    return report(holdingResponse(session, this.#sessions.set(id, session)), callback);
  }

  /** Saves a session of @fastify/session. It fails with the code `ENOENT` if that has been destroyed or regenerated. */
  compareAndSet(id: string, generation: string, session: object, callback?: SessionCallback): Promise<void> {
    const replaced = this.#sessions.replace(id, generation, session).then((isReplaced) => {
      // The host goes by this code, which a QuorateError cannot have.
      if (!isReplaced)
        throw Object.assign(new Error('The session has ended or been regenerated, so it was not saved.'), {
          code: 'ENOENT',
        });
    });
    return report(replaced, callback);
  }

  /** Makes a session last until its cookie expires, without sending its data. It never brings back one that has ended. */
  touch(id: string, session: object, callback?: SessionCallback): Promise<void> {
    return report(this.#sessions.touch(id, session), callback);
  }

  /** Deletes a session. */
  destroy(id: string, callback?: SessionCallback): Promise<void> {
    return report(this.#sessions.destroy(id), callback);
  }

  /** Gives all sessions, each with its `id`. */
  all(callback?: SessionCallback<SessionData[]>): Promise<SessionData[]> {
    return report(
      this.#sessions.collect((id, session) => ({ ...session, id })),
      callback,
    );
  }

  /** Gives the ids of all sessions. */
  ids(callback?: SessionCallback<string[]>): Promise<string[]> {
    return report(
      this.#sessions.collect((id) => id),
      callback,
    );
  }

  /** Gives the number of sessions. It reads them all. */
  length(callback?: SessionCallback<number>): Promise<number> {
    return report(
      this.#sessions.collect(() => 0).then(({ length }) => length),
      callback,
    );
  }

  /** Deletes all sessions. */
  clear(callback?: SessionCallback): Promise<void> {
    return report(this.#sessions.clear(), callback);
  }
}
