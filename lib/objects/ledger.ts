import { nullable, type ValueOf } from '../core/schema.js';
import { objectLimits, refusal, type Answer } from './protocol.js';

/** What tells one update from another. The fingerprint covers its method, parameters and attempt. */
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

export const failureSchema = { fingerprint: 'string', code: 'string', message: 'string' } as const;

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

export interface Client {
  /** The leader's time at its last update. */
  activeAt: number;
  /** By object. Undefined once it is retired. */
  entries: Map<string, Entry> | undefined;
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

export const RETIRED = refusal(
  'CLIENT_RETIRED',
  'This clientId has been retired, and can never be used again. Take a new one.',
);

/** The replicated state of one service: its objects, and the table of its clients. */
export class Ledger {
  readonly objects = new Map<string, StoredObject>();
  readonly clients = new Map<string, Client>();
  /** Where each session's member serves. */
  readonly urls = new Map<number, string>();
  tableBytes = 0;
  retired = 0;

  versionOf(objId: string): number {
    return this.objects.get(objId)?.version ?? 0;
  }

  /** Undefined for a retired client. */
  entryOf(clientId: string, objId: string): Entry | undefined {
    const client = this.clients.get(clientId);
    return client && !client.entries ? undefined : (client?.entries?.get(objId) ?? NO_ENTRY);
  }

  /** `due`: it is this client's next update. An answer is final, however far behind this copy of the ledger is. */
  judge({ clientId, objId, handle, attempt, fingerprint }: Update): Answer | 'due' | 'ahead' {
    const entry = this.entryOf(clientId, objId);
    if (!entry) return RETIRED;
    if (handle > entry.handle) return 'ahead';
    if (handle === entry.handle - 1 && fingerprint === entry.fingerprint)
      return {
        status: 'OK',
        result: entry.result ?? undefined,
        newHandle: entry.handle,
        version: entry.version,
      };
    if (handle < entry.handle)
      return refusal(
        'HANDLE_USED',
        `Handle ${handle} is in the past: this client has made ${entry.handle} updates to this object. Ask $handle where it stands.`,
      );
    if (attempt < entry.attempt)
      return refusal(
        'HANDLE_USED',
        `Attempt ${attempt} is in the past: this client has reached attempt ${entry.attempt}. Ask $handle where it stands.`,
      );
    const failures = attempt === entry.attempt ? entry.failures : [];
    const failure = failures.find((one) => one.fingerprint === fingerprint);
    if (failure)
      return { status: 'FAILED', error: { code: failure.code, message: failure.message }, newHandle: handle };
    if (failures.length < objectLimits.failures) return 'due';
    return refusal(
      'HANDLE_USED',
      `${failures.length} requests have failed under attempt ${attempt}. Raise "attempt".`,
    );
  }

  /** Nothing is ever forgotten to make room, because a copy of any request may still come. */
  refusalOfNewcomer(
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
    if (objId === undefined || client?.entries?.has(objId) || this.tableBytes < maxTableBytes)
      return undefined;
    return refusal(
      'TABLE_FULL',
      `The stored replies take ${this.tableBytes} bytes, so no client can begin on another object. Retire idle clients, or raise maxTableBytes.`,
    );
  }

  record(clientId: string, objId: string, entry: Entry, time: number): void {
    const client = this.#client(clientId);
    const previous = client.entries?.get(objId);
    client.activeAt = time;
    client.entries?.set(objId, entry);
    this.tableBytes += bytesOf(objId, entry) - (previous ? bytesOf(objId, previous) : 0);
  }

  /** False if it was retired already. */
  retire(clientId: string): boolean {
    const client = this.#client(clientId);
    if (!client.entries) return false;
    for (const [objId, entry] of client.entries) this.tableBytes -= bytesOf(objId, entry);
    client.entries = undefined;
    this.retired++;
    return true;
  }

  #client(clientId: string): Client {
    let client = this.clients.get(clientId);
    if (!client) this.clients.set(clientId, (client = { activeAt: 0, entries: new Map() }));
    return client;
  }
}
