import { CapturableMap, type Sequenced } from '../blocks/store/capturable-map.js';
import { stringBytes } from '../blocks/store/heap-bytes.js';
import { QuorateError } from '../core/errors.js';
import { nullable, type ValueOf } from '../core/schema.js';
import { classify, onlyLast } from '../util/deduplication.js';
import { objectLimits, refusal, UNKNOWN, type Answer, type Problem } from './protocol.js';

/** What tells one update from another. The fingerprint covers its method, parameters, attempt and instance. */
export const updateSchema = {
  clientId: 'string',
  objId: 'string',
  handle: 'long',
  attempt: 'long',
  fingerprint: 'string',
} as const;
export type Update = ValueOf<typeof updateSchema>;

export const capacitySchema = { maxClients: 'long', maxTableBytes: 'long' } as const;
export type Capacity = ValueOf<typeof capacitySchema>;

const failureSchema = {
  fingerprint: 'string',
  version: 'long',
  code: 'string',
  message: 'string',
} as const;

/** What is known of one client and one object: its last success, and what has failed since. */
export const entrySchema = {
  handle: 'long',
  version: 'long',
  fingerprint: 'string',
  result: nullable('string'),
  attempt: 'long',
  failures: [failureSchema],
} as const;
export type Entry = ValueOf<typeof entrySchema>;

export const NO_ENTRY: Entry = {
  handle: 0,
  version: 0,
  fingerprint: '',
  result: null,
  attempt: 0,
  failures: [],
};

export interface Client extends Sequenced {
  /** The log's `expiryTime` at the client's last update. */
  activeAt: number;
  /** The client's entries, by object id. Undefined once the client is retired. */
  entries: CapturableMap<string, Entry & Sequenced> | undefined;
}

export interface StoredObject {
  readonly version: number;
  readonly json: string;
}

const ENTRY_OVERHEAD_BYTES = 200;

export const bytesOf = (objId: string, { result, failures }: Entry): number =>
  failures.reduce(
    (sum, { code, message }) => sum + code.length + message.length + ENTRY_OVERHEAD_BYTES,
    objId.length + (result?.length ?? 0) + ENTRY_OVERHEAD_BYTES,
  );

/** The measured memory of each kind of record, without its strings. A retired client has no table of entries. */
const HELD_BYTES = { object: 130, client: 120, table: 260, entry: 230, failure: 250 };

const heldByObject = (objId: string, json: string): number =>
  HELD_BYTES.object + stringBytes(objId) + stringBytes(json);

const heldByEntry = (objId: string, { result, failures }: Entry): number =>
  failures.reduce(
    (sum, { code, message }) => sum + HELD_BYTES.failure + stringBytes(code) + stringBytes(message),
    HELD_BYTES.entry + stringBytes(objId) + stringBytes(result ?? ''),
  );

export const heldByRetired = (clientId: string): number => HELD_BYTES.client + stringBytes(clientId);

const heldByClient = (clientId: string): number => heldByRetired(clientId) + HELD_BYTES.table;

/** The handle and attempt that this client's next update must have. */
export const cursorOf = ({ handle, attempt, failures }: Entry): Pick<Answer, 'newHandle' | 'attempt'> => ({
  newHandle: handle,
  attempt: attempt + Math.sign(failures.length),
});

export const success = ({
  result,
  handle,
  version,
}: Pick<Entry, 'result' | 'handle' | 'version'>): Answer => ({
  status: 'OK',
  result: result ?? undefined,
  newHandle: handle,
  version,
});

export const failure = ({ code, message }: Problem, handle: number, version: number): Answer => ({
  status: 'FAILED',
  error: { code, message },
  newHandle: handle,
  version,
});

/** The answer to a request whose command ended with this error. */
export const answerTo = (error: unknown): Answer =>
  error instanceof QuorateError && error.code === 'STATE_FULL'
    ? refusal('STATE_FULL', error.message)
    : UNKNOWN;

export const RETIRED = refusal(
  'CLIENT_RETIRED',
  'This clientId has been retired, and can never be used again. Take a new one.',
);

/** The replicated state of one service: its objects, and the table of its clients. */
export class ServiceState {
  readonly objects = new CapturableMap<string, StoredObject & Sequenced>();
  readonly clients = new CapturableMap<string, Client>();
  tableBytes = 0;
  retired = 0;
  heldBytes = 0;

  constructor(
    /** The URL at which each member serves, by its session. */
    readonly urls = new Map<number, string>(),
  ) {}

  versionOf(objId: string): number {
    return this.objects.get(objId)?.version ?? 0;
  }

  /** Undefined for a retired client. */
  entryOf(clientId: string, objId: string): Entry | undefined {
    const client = this.clients.get(clientId);
    return client && !client.entries ? undefined : (client?.entries?.get(objId) ?? NO_ENTRY);
  }

  /**
   * Returns 'next' if the update may run, 'gap' if its handle is ahead of this copy of the state, or else its answer.
   * An answer is final, however far behind this copy is.
   *
   * The client numbers its updates to each object and has one in flight, so only the last outcome is kept. The handle
   * counts only successes, so a failure uses up no number, unlike in a session. Failures are therefore kept by attempt.
   */
  classify({ clientId, objId, handle, attempt, fingerprint }: Update): Answer | 'next' | 'gap' {
    const entry = this.entryOf(clientId, objId);
    if (!entry) return RETIRED;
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

  /** Nothing is ever forgotten to make room, because a copy of any request may still come. */
  refusalIfFull(
    clientId: string,
    objId: string | undefined,
    { maxClients, maxTableBytes }: Capacity,
  ): Answer | undefined {
    const client = this.clients.get(clientId);
    if (!client && this.clients.size >= maxClients)
      return refusal(
        'TABLE_FULL',
        `This service knows ${this.clients.size} clients, retired ones included, and takes no new one. Reuse a clientId, or raise maxClients.`,
      );
    // An existing entry may still be replaced, until the table is twice its limit.
    if (objId === undefined || this.tableBytes < maxTableBytes * (client?.entries?.has(objId) ? 2 : 1))
      return undefined;
    return refusal(
      'TABLE_FULL',
      `The stored replies take ${this.tableBytes} bytes, and there is no room for this one. Retire idle clients, or raise maxTableBytes.`,
    );
  }

  /** What `record` would add to `heldBytes`. */
  growthByEntry(clientId: string, objId: string, entry: Entry): number {
    const client = this.clients.get(clientId);
    const previous = client?.entries?.get(objId);
    const growth = heldByEntry(objId, entry) - (previous ? heldByEntry(objId, previous) : 0);
    return client ? growth : growth + heldByClient(clientId);
  }

  /** What `store` would add to `heldBytes`. */
  growthByObject(objId: string, json: string): number {
    const previous = this.objects.get(objId);
    return heldByObject(objId, json) - (previous ? heldByObject(objId, previous.json) : 0);
  }

  store(objId: string, version: number, json: string): void {
    this.heldBytes += this.growthByObject(objId, json);
    this.objects.set(objId, { version, json, sequence: 0 });
  }

  record(clientId: string, objId: string, entry: Entry, time: number): void {
    const client = this.#client(clientId);
    const previous = client.entries?.get(objId);
    client.activeAt = time;
    this.heldBytes += this.growthByEntry(clientId, objId, entry);
    const { handle, version, fingerprint, result, attempt, failures } = entry;
    client.entries?.set(objId, { handle, version, fingerprint, result, attempt, failures, sequence: 0 });
    this.tableBytes += bytesOf(objId, entry) - (previous ? bytesOf(objId, previous) : 0);
  }

  /** Returns false if the client was retired already. */
  retire(clientId: string): boolean {
    const client = this.#client(clientId);
    if (!client.entries) return false;
    for (const [objId, entry] of client.entries) {
      this.tableBytes -= bytesOf(objId, entry);
      this.heldBytes -= heldByEntry(objId, entry);
    }
    this.heldBytes -= HELD_BYTES.table;
    client.entries = undefined;
    this.retired++;
    return true;
  }

  /** Returns the client's record, ready to be changed, and creates it if needed. */
  #client(clientId: string): Client {
    let client = this.clients.get(clientId);
    if (client) this.clients.willChange(clientId, client);
    else {
      this.clients.set(clientId, (client = { activeAt: 0, entries: new CapturableMap(), sequence: 0 }));
      this.heldBytes += heldByClient(clientId);
    }
    return client;
  }
}
