import { CapturableMap, type Sequenced } from '../blocks/store/capturable-map.js';
import { stringBytes } from '../blocks/store/heap-bytes.js';
import type { ValueOf } from '../core/schema.js';
import { classify, onlyLast } from '../util/deduplication.js';
import {
  bytesOf,
  cursorOf,
  failure,
  heldByEntry,
  NO_REPLIES,
  success,
  type Entry,
  type Replies,
} from './entry.js';
import { objectLimits, refusal, type Answer } from './protocol.js';

/*
 * How the table can forget, although a copy of any request may come at any time. Each change raises its revision. A
 * request has `since`, a revision that its client learned before making it, so an update that runs gets a higher one.
 * `horizon` is the highest revision that has been forgotten. So a request that finds no entry has never run if its
 * `since` has reached the horizon, and is refused otherwise. Time only decides what is forgotten, never what runs.
 * A known client has a horizon of its own, so one that sends no `since` goes on until its own replies are forgotten.
 */

/** What tells one update from another. The fingerprint covers its method, parameters, attempt and instance. */
export const format1UpdateSchema = {
  clientId: 'string',
  objId: 'string',
  handle: 'long',
  attempt: 'long',
  fingerprint: 'string',
} as const;
export const updateSchema = { ...format1UpdateSchema, since: 'long' } as const;
export type Update = ValueOf<typeof updateSchema>;

export const capacitySchema = { maxClients: 'long', maxTableBytes: 'long' } as const;
export type Capacity = ValueOf<typeof capacitySchema>;

export interface ClientMarks {
  /** The log's `expiryTime` at the client's last update. */
  activeAt: number;
  /** No update of this client's with a higher revision has been forgotten. */
  horizon: number;
}

export interface Client extends ClientMarks, Sequenced {
  /** By object id, the least recently changed first. Never empty. */
  readonly entries: CapturableMap<string, Entry & Sequenced>;
}

export interface Tombstone {
  readonly revision: number;
  readonly retiredAt: number;
}

/** What the logs and snapshots of format 1 hold counts as one change, long ago. */
const FORMAT_1_REVISION = 1;
export const FORMAT_1_ENTRY = { since: 0, revision: FORMAT_1_REVISION, activeAt: 0 };
export const FORMAT_1_TOMBSTONE: Tombstone = { revision: FORMAT_1_REVISION, retiredAt: 0 };

/** The measured memory of each kind of record, without its strings. */
const HELD_BYTES = { client: 390, tombstone: 130 };

const heldByClient = (clientId: string): number => HELD_BYTES.client + stringBytes(clientId);
export const heldByTombstone = (clientId: string): number => HELD_BYTES.tombstone + stringBytes(clientId);

/** A full table frees a share at a time, since V8 takes long to find the first entry of a Map that has lost many. */
const withHeadroom = (limit: number): number => limit - Math.floor(limit / 64);

/** The order of activity is kept only to the second, since V8 slows down if one key of a Map is moved very often. */
const isLaterSecond = (time: number, than: number): boolean =>
  Math.floor(time / 1000) > Math.floor(than / 1000);

export const RETIRED = refusal('CLIENT_RETIRED', 'This clientId has been retired. Take a new one.');

const FORGOTTEN = refusal(
  'FORGOTTEN',
  'The service has forgotten replies that are newer than this request\'s "since", so it cannot tell whether the request has run. For the next update, take "since" and the handle from $handle.',
);

/** The replies that one service keeps for its clients, and the ids that have been retired. */
export class ClientTable {
  /** The least recently active first. */
  readonly clients = new CapturableMap<string, Client>();
  readonly retired = new CapturableMap<string, Tombstone & Sequenced>();
  revision = FORMAT_1_REVISION;
  horizon = 0;
  tableBytes = 0;
  heldBytes = 0;

  entryOf(clientId: string, objId: string): Entry | undefined {
    return this.clients.get(clientId)?.entries.get(objId);
  }

  repliesOf(clientId: string, objId: string): Replies {
    return this.entryOf(clientId, objId) ?? NO_REPLIES;
  }

  /**
   * Returns 'next' if the update may run, 'gap' if it is ahead of this copy of the table, or else its answer. An answer
   * is final, however far behind this copy is.
   *
   * The client numbers its updates to each object and has one in flight, so only the last outcome is kept. The handle
   * counts only successes, so a failure uses up no number, unlike in a session. Failures are therefore kept by attempt.
   */
  classify({ clientId, objId, handle, attempt, fingerprint, since }: Update): Answer | 'next' | 'gap' {
    // This copy may still have an entry that the client knows to be forgotten.
    if (since > this.revision) return 'gap';
    if (this.retired.has(clientId)) return RETIRED;
    const client = this.clients.get(clientId);
    const known = client?.entries.get(objId);
    if (since < (known?.since ?? (client ?? this).horizon)) return FORGOTTEN;
    const entry = known ?? NO_REPLIES;
    const status = classify(
      onlyLast(entry.handle, entry),
      handle + 1,
      (last) => last.fingerprint === fingerprint,
    );
    if (status === 'gap') return status;
    if (status === 'duplicate') return success(entry);
    const used = (message: string): Answer => ({ ...refusal('HANDLE_USED', message), ...cursorOf(entry) });
    if (status === 'used')
      return used(
        `Handle ${handle} is in the past: this client has made ${entry.handle} updates to this object.`,
      );
    if (attempt < entry.attempt)
      return used(`Attempt ${attempt} is in the past: this client has reached attempt ${entry.attempt}.`);
    const failures = attempt === entry.attempt ? entry.failures : [];
    const failed = failures.find((one) => one.fingerprint === fingerprint);
    if (failed) return failure(failed, handle, failed.version);
    if (failures.length < objectLimits.failures) return 'next';
    return used(`${failures.length} requests have failed under attempt ${attempt}. Raise "attempt".`);
  }

  /** Undefined if the table has room for this client's reply from this object. */
  whyFull(clientId: string, objId: string, { maxClients, maxTableBytes }: Capacity): string | undefined {
    const client = this.clients.get(clientId);
    if (!client && this.clients.size >= maxClients)
      return `This service keeps the replies of ${this.clients.size} clients. Retire some, or raise maxClients.`;
    // An existing entry may still be replaced, until the table is twice its limit.
    if (this.tableBytes < maxTableBytes * (client?.entries.has(objId) ? 2 : 1)) return undefined;
    return `The stored replies take ${this.tableBytes} bytes. Retire idle clients, or raise maxTableBytes.`;
  }

  /** Format 1 also counted retired ids as clients. */
  hasFormat1RoomFor(clientId: string, { maxClients }: Capacity): boolean {
    const { clients, retired } = this;
    return clients.has(clientId) || retired.has(clientId) || clients.size + retired.size < maxClients;
  }

  /** What storing these replies would add to `heldBytes`. */
  growthBy(clientId: string, objId: string, replies: Replies): number {
    const previous = this.entryOf(clientId, objId);
    const growth = heldByEntry(objId, replies) - (previous ? heldByEntry(objId, previous) : 0);
    return this.clients.has(clientId) ? growth : growth + heldByClient(clientId);
  }

  /** Stores the replies of an update that has just run. */
  record({ clientId, objId, since }: Update, replies: Replies, time: number): void {
    const client = this.clients.get(clientId);
    const previous = client?.entries.get(objId);
    if (client && isLaterSecond(time, client.activeAt)) {
      this.clients.delete(clientId);
      this.clients.set(clientId, client);
    }
    const { horizon } = client ?? this;
    // Until something of a client's may have been forgotten, it need not send `since`.
    const times = {
      since: previous?.since ?? (horizon > 0 ? since : 0),
      revision: ++this.revision,
      activeAt: time,
    };
    this.put(
      clientId,
      objId,
      replies,
      times,
      { activeAt: time, horizon },
      previous && isLaterSecond(time, previous.activeAt),
    );
  }

  /** Stores an entry as it is given. It keeps its place in the order unless `goesLast` is set. */
  put(
    clientId: string,
    objId: string,
    replies: Replies,
    { since, revision, activeAt }: Omit<Entry, keyof Replies>,
    marks: Readonly<ClientMarks>,
    goesLast = false,
  ): void {
    this.heldBytes += this.growthBy(clientId, objId, replies);
    let client = this.clients.get(clientId);
    if (client) this.clients.willChange(clientId, client);
    else
      this.clients.set(
        clientId,
        (client = { activeAt: 0, horizon: 0, entries: new CapturableMap(), sequence: 0 }),
      );
    const previous = client.entries.get(objId);
    this.tableBytes += bytesOf(objId, replies) - (previous ? bytesOf(objId, previous) : 0);
    client.activeAt = marks.activeAt;
    client.horizon = marks.horizon;
    if (goesLast) client.entries.delete(objId);
    const { handle, version, fingerprint, result, attempt, failures } = replies;
    client.entries.set(objId, {
      handle,
      version,
      fingerprint,
      result,
      attempt,
      failures,
      since,
      revision,
      activeAt,
      sequence: 0,
    });
  }

  /**
   * Forgets the least recently used entries, if they are old enough, until the table is a little below its limits.
   * Returns whether it forgot any.
   */
  makeRoom({ maxClients, maxTableBytes }: Capacity, time: number): boolean {
    const { revision } = this;
    const idleBefore = time - objectLimits.keptMs;
    const lacksBytes = (): boolean => this.tableBytes >= withHeadroom(maxTableBytes);
    for (const [clientId, client] of this.clients) {
      const goesWhole = this.clients.size >= withHeadroom(maxClients) && client.activeAt <= idleBefore;
      if (!goesWhole && !lacksBytes()) break;
      for (const [objId, entry] of client.entries) {
        if (!goesWhole && !(entry.activeAt <= idleBefore && lacksBytes())) break;
        this.#forget(entry);
        this.#remove(clientId, client, objId, entry);
        client.horizon = Math.max(client.horizon, entry.revision);
      }
    }
    return this.revision > revision;
  }

  /** Returns false if the client was retired already. */
  retire(clientId: string, { revision, retiredAt }: Tombstone): boolean {
    if (this.retired.has(clientId)) return false;
    const client = this.clients.get(clientId);
    if (client) for (const [objId, entry] of client.entries) this.#remove(clientId, client, objId, entry);
    this.retired.set(clientId, { revision, retiredAt, sequence: 0 });
    this.revision = Math.max(this.revision, revision);
    this.heldBytes += heldByTombstone(clientId);
    return true;
  }

  /** Forgets the oldest retired ids, if they are old enough, and there are more than `maxClients`. */
  trimRetired({ maxClients }: Capacity, time: number): void {
    if (this.retired.size <= maxClients) return;
    for (const [clientId, tombstone] of this.retired) {
      const isNeeded = this.retired.size > withHeadroom(maxClients);
      // Those of format 1 go together, since a replay and a snapshot have them in different orders.
      const mayGo = isNeeded && tombstone.retiredAt <= time - objectLimits.keptMs;
      if (!mayGo && tombstone.revision !== FORMAT_1_REVISION) return;
      this.#forget(tombstone);
      this.retired.delete(clientId);
      this.heldBytes -= heldByTombstone(clientId);
    }
  }

  #forget({ revision }: { revision: number }): void {
    this.horizon = Math.max(this.horizon, revision);
    this.revision++;
  }

  #remove(clientId: string, client: Client, objId: string, entry: Entry): void {
    this.clients.willChange(clientId, client);
    client.entries.delete(objId);
    this.tableBytes -= bytesOf(objId, entry);
    this.heldBytes -= heldByEntry(objId, entry);
    if (client.entries.size > 0) return;
    this.clients.delete(clientId);
    this.heldBytes -= heldByClient(clientId);
  }
}
