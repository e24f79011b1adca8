import { Buffer } from 'node:buffer';
import { ReplicatedMap } from '../../blocks/map/replicated-map.js';
import type { EntryOptions, MapUpdate } from '../../blocks/map/types.js';
import { refuseArgument } from '../../core/arguments.js';
import { messageOf } from '../../core/errors.js';
import { describeValue } from '../../core/names.js';
import type { WaitOptions } from '../../core/wait-options.js';
import type { BlockHost } from '../../machines/block.js';
import type { ValueCodec } from '../../machines/value-codec.js';
import { deleteUnder } from './clearing.js';
import { escapeKey } from './keys.js';
import { checkStore, type StoreOptions } from './options.js';
import { entriesUnder, reread } from './reads.js';
import { clampTtl } from './ttl.js';

/** The options of a `SessionStore`. By default its map is `quorate.sessions`, and may take 30% of the state's limit. */
export interface SessionStoreOptions extends StoreOptions {
  /** How long a session lasts after its last use if its cookie has no expiry, in milliseconds. The default is a day. */
  readonly ttl?: number | undefined;
}

const DAY_MS = 86_400_000;
const FASTIFY_METADATA = '__fastifySessionMetadata';

interface Session {
  readonly cookie?: { readonly expires?: Date | string | null };
  readonly [FASTIFY_METADATA]?: { readonly generation?: string };
}

/*
 * A stored format. A session of @fastify/session has a copy of its generation in a second entry, with the same
 * lifetime. So one command can check the generation and save, and concurrent requests need no retries.
 */
const SESSIONS = 'session:';
const GENERATIONS = 'generation:';
const sessionKey = (id: string): string => SESSIONS + escapeKey(id);
const generationKey = (id: string): string => GENERATIONS + escapeKey(id);

/** Both hosts count on `toJSON`, which the map's own JSON refuses. */
const json: ValueCodec<unknown> = {
  encode(value) {
    try {
      return Buffer.from(JSON.stringify(value));
    } catch (error) {
      return refuseArgument(
        `A session must hold only what JSON can. Remove this from it: ${messageOf(error)}`,
      );
    }
  },
  decode: (bytes): unknown => JSON.parse(bytes.toString()),
};

const generationOf = (session: Session): string | undefined => session[FASTIFY_METADATA]?.generation;

const hasData = (session: Session): boolean =>
  Object.keys(session).some((key) => key !== 'cookie' && key !== FASTIFY_METADATA);

/** Sessions in a replicated map. One that holds data is pinned, so a flood of new visitors logs nobody out. */
export class Sessions {
  readonly #map: ReplicatedMap;
  readonly #wait: WaitOptions;
  readonly #ttl: number;

  constructor(channel: BlockHost, options: SessionStoreOptions) {
    this.#wait = checkStore('SessionStore', channel, options, ['ttl']);
    const { map = 'quorate.sessions', maxBytes = '30%', ttl = DAY_MS } = options;
    if (!(typeof ttl === 'number' && ttl > 0))
      refuseArgument(`The ttl of a SessionStore must be milliseconds, above 0, not ${describeValue(ttl)}.`);
    this.#ttl = ttl;
    this.#map = new ReplicatedMap(channel, map, { codec: json, maxBytes });
  }

  async get(id: string): Promise<unknown> {
    return (await reread(() => this.#map.get(sessionKey(id), this.#wait))) ?? null;
  }

  async set(id: string, session: Session): Promise<void> {
    await this.#save(id, session, {});
  }

  /** Resolves to false if there is no session of this generation. */
  async replace(id: string, generation: string, session: Session): Promise<boolean> {
    if (await this.#save(id, session, { expect: [[generationKey(id), generation]] })) return true;
    // A session from express-session or an older @fastify/session has no second entry, and its id is its generation.
    const entry = await reread(() => this.#map.getEntry(sessionKey(id), this.#wait));
    if (!entry || (generationOf(entry.value as Session) ?? id) !== generation) return false;
    const isSaved = await this.#save(id, session, { expectRevision: [[entry.key, entry.revision]] });
    return isSaved || this.replace(id, generation, session);
  }

  async touch(id: string, session: Session): Promise<void> {
    const ttl = this.#ttlOf(session);
    if (ttl <= 0) return this.destroy(id);
    const options = { ttl: clampTtl(ttl), ...this.#wait };
    const keys = generationOf(session) === undefined ? [sessionKey(id)] : [sessionKey(id), generationKey(id)];
    await Promise.all(keys.map((key) => this.#map.touch(key, options)));
  }

  async destroy(id: string): Promise<void> {
    await this.#map.update({ delete: [sessionKey(id), generationKey(id)] }, this.#wait);
  }

  async clear(): Promise<void> {
    // This is quicker, and takes the generations whose sessions were evicted.
    await this.#map.clear(this.#wait);
    await deleteUnder(this.#map, SESSIONS, this.#wait, (key) => [
      key,
      GENERATIONS + key.slice(SESSIONS.length),
    ]);
  }

  /** What `pick` makes of each session. */
  async collect<T>(pick: (id: string, session: object) => T): Promise<T[]> {
    const picked: T[] = [];
    for await (const [id, session] of entriesUnder(this.#map, SESSIONS, this.#wait))
      picked.push(pick(id, session as object));
    return picked;
  }

  #save(id: string, session: Session, checks: MapUpdate<unknown>): Promise<boolean> {
    const ttl = this.#ttlOf(session);
    if (ttl <= 0)
      return this.#map.update({ ...checks, delete: [sessionKey(id), generationKey(id)] }, this.#wait);
    const options: EntryOptions = {
      ttl: clampTtl(ttl),
      pinned: hasData(session),
      timeout: this.#wait.timeout,
    };
    const generation = generationOf(session);
    const entry = [sessionKey(id), session] as const;
    const writes =
      generation === undefined
        ? { set: [entry], delete: [generationKey(id)] }
        : { set: [entry, [generationKey(id), generation] as const] };
    return this.#map.update({ ...checks, ...writes }, options);
  }

  #ttlOf({ cookie }: Session): number {
    const ttl = cookie?.expires ? new Date(cookie.expires).getTime() - Date.now() : NaN;
    return Number.isNaN(ttl) ? this.#ttl : ttl;
  }
}
