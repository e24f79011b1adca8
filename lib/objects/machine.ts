import { inChunks } from '../blocks/store/chunks.js';
import { captureWith, snapshotBy, type OpenCursors } from '../blocks/store/capture.js';
import { invariant } from '../core/errors.js';
import { stateFull, type Capture, type Machine, type MachineContext, type Result } from '../core/machine.js';
import { nullable, type VariantOf } from '../core/schema.js';
import { defineBlock } from '../machines/block.js';
import { variantCodec } from '../wire/codec.js';
import {
  bytesOf,
  capacitySchema,
  entrySchema,
  heldByRetired,
  ServiceState,
  NO_ENTRY,
  updateSchema,
  type Entry,
} from './service-state.js';

export const objects = defineBlock({
  name: 'quorate.objects',
  encoding: 'binary',
  machine: () => new ObjectMachine(),
});

const outcome = {
  service: 'string',
  update: updateSchema,
  baseVersion: 'long',
  capacity: capacitySchema,
} as const;

const commands = {
  /** A method has run at one member, on the object as it was at `baseVersion`. */
  succeeded: { ...outcome, json: 'string', result: nullable('string') },
  failed: { ...outcome, code: 'string', message: 'string' },
  retire: { service: 'string', clientId: 'string', capacity: capacitySchema },
  retireIdle: { service: 'string', idleMs: 'double' },
  /** The URL is listed for as long as the sender's session lasts. An empty URL withdraws it. */
  announce: { service: 'string', url: 'string' },
} as const;

export type ObjectCommand = VariantOf<typeof commands>;
export const objectCommand = variantCodec(commands);

const chunkCodec = variantCodec({
  urls: { service: 'string', items: [{ session: 'long', url: 'string' }] },
  objects: { service: 'string', items: [{ objId: 'string', version: 'long', json: 'string' }] },
  retired: { service: 'string', items: ['string'] },
  entries: {
    service: 'string',
    items: [{ clientId: 'string', activeAt: 'double', objId: 'string', entry: entrySchema }],
  },
});

type Outcome = Extract<ObjectCommand, { type: 'succeeded' | 'failed' }>;

interface ClientImage {
  readonly clientId: string;
  readonly activeAt: number;
  readonly entries: Iterable<{ objId: string; entry: Entry }> | undefined;
}

/** A retired client is saved as its id alone. */
type TableItem = string | { clientId: string; activeAt: number; objId: string; entry: Entry };

function* tableOf(clients: Iterable<ClientImage>): Iterable<TableItem> {
  for (const { clientId, activeAt, entries } of clients) {
    if (!entries) yield clientId;
    for (const { objId, entry } of entries ?? []) yield { clientId, activeAt, objId, entry };
  }
}

/** The fixed cost of saving or restoring one item, expressed in bytes. */
const ITEM_WORK_BYTES = 48;

const workOf = (item: TableItem): number =>
  typeof item === 'string'
    ? item.length + ITEM_WORK_BYTES
    : item.clientId.length + bytesOf(item.objId, item.entry);

/** The cursors are opened at once, and the chunks are made as they are read. */
function captureState(service: string, state: ServiceState, cursors: OpenCursors): Iterable<Buffer> {
  const urls = Array.from(state.urls, ([session, url]) => ({ session, url }));
  const objects = state.objects.cursor(cursors, ({ version, json }, objId) => ({ objId, version, json }));
  const clients = state.clients.cursor(cursors, ({ activeAt, entries }, clientId) => ({
    clientId,
    activeAt,
    entries: entries?.cursor(cursors, (entry, objId) => ({ objId, entry })),
  }));
  return (function* () {
    yield chunkCodec.encode({ type: 'urls', service, items: urls });
    for (const items of inChunks(objects, ({ objId, json }) => objId.length + json.length + ITEM_WORK_BYTES))
      yield chunkCodec.encode({ type: 'objects', service, items });
    for (const items of inChunks(tableOf(clients), workOf)) {
      const retired = items.filter((item) => typeof item === 'string');
      const entries = items.filter((item) => typeof item !== 'string');
      if (retired.length > 0) yield chunkCodec.encode({ type: 'retired', service, items: retired });
      if (entries.length > 0) yield chunkCodec.encode({ type: 'entries', service, items: entries });
    }
  })();
}

function* joined(parts: readonly Iterable<Buffer>[]): Iterable<Buffer> {
  for (const part of parts) yield* part;
}

function entryAfter(outcome: Outcome, entry: Entry): Entry {
  const { handle, attempt, fingerprint } = outcome.update;
  const version = outcome.baseVersion;
  if (outcome.type === 'succeeded')
    return { ...NO_ENTRY, handle: handle + 1, version: version + 1, fingerprint, result: outcome.result };
  const failure = { fingerprint, version, code: outcome.code, message: outcome.message };
  return { ...entry, attempt, failures: [...(attempt === entry.attempt ? entry.failures : []), failure] };
}

function checkRoom(growth: number, context: MachineContext): void {
  if (growth > 0 && !context.hasRoomFor(growth)) throw stateFull();
}

const EMPTY_STATE = new ServiceState();

/** The state of all object services. It runs no method: it records a method's outcome, or drops one that is out of date. */
export class ObjectMachine implements Machine {
  /**
   * This machine's objects and clients have been freed to make room for a snapshot, so no request may be answered from
   * it.
   */
  isBeingReplaced = false;
  readonly #states = new Map<string, ServiceState>();

  get heldBytes(): number {
    let bytes = 0;
    for (const state of this.#states.values()) bytes += state.heldBytes;
    return bytes;
  }

  /** The caller must not change the result. */
  state(service: string): ServiceState {
    return this.#states.get(service) ?? EMPTY_STATE;
  }

  apply(bytes: Buffer, context: MachineContext): Result {
    const { expiryTime: time, session } = context;
    const command = objectCommand.decode(bytes);
    invariant(command, 'An object service got a command that it cannot read.');
    const state = this.#open(command.service);
    switch (command.type) {
      case 'retire':
        if (state.refusalIfFull(command.clientId, undefined, command.capacity)) return false;
        if (!state.clients.has(command.clientId)) checkRoom(heldByRetired(command.clientId), context);
        return state.retire(command.clientId);
      case 'retireIdle':
        return [...state.clients].filter(
          ([id, { activeAt }]) => time - activeAt >= command.idleMs && state.retire(id),
        ).length;
      case 'announce':
        if (command.url) state.urls.set(session, command.url);
        else state.urls.delete(session);
        return null;
      default:
        return this.#settle(state, command, context);
    }
  }

  /** Services read their state directly. */
  query(): Result {
    return null;
  }

  sessionEnded({ session }: MachineContext): void {
    for (const { urls } of this.#states.values()) urls.delete(session);
  }

  capture(): Capture {
    return captureWith((cursors) =>
      joined(Array.from(this.#states, ([service, state]) => captureState(service, state, cursors))),
    );
  }

  snapshot(): Iterable<Buffer> {
    return snapshotBy(this);
  }

  /**
   * Frees the previous machine's objects and clients. Its URLs stay, so that clients can still be sent to other
   * replicas.
   */
  takeOver(previous: ObjectMachine): void {
    previous.isBeingReplaced = true;
    for (const [service, { urls }] of previous.#states) previous.#states.set(service, new ServiceState(urls));
  }

  restore(bytes: Buffer): void {
    const chunk = chunkCodec.decode(bytes);
    invariant(chunk, 'The objects in the snapshot cannot be read.');
    const state = this.#open(chunk.service);
    if (chunk.type === 'urls') for (const { session, url } of chunk.items) state.urls.set(session, url);
    else if (chunk.type === 'objects')
      for (const { objId, version, json } of chunk.items) state.store(objId, version, json);
    else if (chunk.type === 'retired') for (const clientId of chunk.items) state.retire(clientId);
    else
      for (const { clientId, objId, entry, activeAt } of chunk.items)
        state.record(clientId, objId, entry, activeAt);
  }

  #open(service: string): ServiceState {
    const state = this.#states.get(service) ?? new ServiceState();
    this.#states.set(service, state);
    return state;
  }

  /** A failure is recorded too. Otherwise a late copy could succeed after its client was told that it had failed. */
  #settle(state: ServiceState, command: Outcome, context: MachineContext): boolean {
    const { clientId, objId } = command.update;
    if (state.classify(command.update) !== 'next' || state.versionOf(objId) !== command.baseVersion)
      return false;
    if (state.refusalIfFull(clientId, objId, command.capacity)) return false;
    const entry = entryAfter(command, state.entryOf(clientId, objId) ?? NO_ENTRY);
    const byObject = command.type === 'succeeded' ? state.growthByObject(objId, command.json) : 0;
    checkRoom(byObject + state.growthByEntry(clientId, objId, entry), context);
    if (command.type === 'succeeded') state.store(objId, entry.version, command.json);
    state.record(clientId, objId, entry, context.expiryTime);
    return true;
  }
}
