import type { OpenCursors } from '../blocks/store/capture.js';
import { inChunks } from '../blocks/store/chunks.js';
import { invariant } from '../core/errors.js';
import { variantCodec } from '../wire/codec.js';
import { FORMAT_1_ENTRY, FORMAT_1_TOMBSTONE, type ClientMarks } from './client-table.js';
import { bytesOf, entrySchema, repliesSchema, type Entry } from './entry.js';
import type { ServiceState } from './service-state.js';

const ofClient = { clientId: 'string', activeAt: 'double', objId: 'string' } as const;

const chunkCodec = variantCodec({
  urls: { service: 'string', items: [{ session: 'long', url: 'string' }] },
  objects: { service: 'string', items: [{ objId: 'string', version: 'long', json: 'string' }] },
  format1Retired: { service: 'string', items: ['string'] },
  format1Entries: { service: 'string', items: [{ ...ofClient, entry: repliesSchema }] },
  counters: { service: 'string', absentVersion: 'long', revision: 'long', horizon: 'long' },
  retired: { service: 'string', items: [{ clientId: 'string', revision: 'long', retiredAt: 'double' }] },
  entries: { service: 'string', items: [{ ...ofClient, horizon: 'long', entry: entrySchema }] },
});

/** The fixed cost of saving or restoring one item, expressed in bytes. */
const ITEM_WORK_BYTES = 48;

interface ClientImage extends Readonly<ClientMarks> {
  readonly clientId: string;
  readonly entries: Iterable<{ objId: string; entry: Entry }>;
}

function* entriesOf(clients: Iterable<ClientImage>) {
  for (const { clientId, activeAt, horizon, entries } of clients)
    for (const { objId, entry } of entries) yield { clientId, activeAt, horizon, objId, entry };
}

/** The cursors are opened at once, and the chunks are made as they are read. */
export function captureState(service: string, state: ServiceState, cursors: OpenCursors): Iterable<Buffer> {
  const { table, absentVersion } = state;
  const { revision, horizon } = table;
  const urls = Array.from(state.urls, ([session, url]) => ({ session, url }));
  const objects = state.objects.cursor(cursors, ({ version, json }, objId) => ({ objId, version, json }));
  const retired = table.retired.cursor(cursors, (tombstone, clientId) => ({ ...tombstone, clientId }));
  const clients = table.clients.cursor(cursors, (client, clientId) => ({
    clientId,
    activeAt: client.activeAt,
    horizon: client.horizon,
    entries: client.entries.cursor(cursors, (entry, objId) => ({ objId, entry })),
  }));
  return (function* () {
    yield chunkCodec.encode({ type: 'urls', service, items: urls });
    yield chunkCodec.encode({ type: 'counters', service, absentVersion, revision, horizon });
    for (const items of inChunks(objects, ({ objId, json }) => objId.length + json.length + ITEM_WORK_BYTES))
      yield chunkCodec.encode({ type: 'objects', service, items });
    for (const items of inChunks(retired, ({ clientId }) => clientId.length + ITEM_WORK_BYTES))
      yield chunkCodec.encode({ type: 'retired', service, items });
    for (const items of inChunks(
      entriesOf(clients),
      (it) => it.clientId.length + bytesOf(it.objId, it.entry),
    ))
      yield chunkCodec.encode({ type: 'entries', service, items });
  })();
}

export function restoreChunk(bytes: Buffer, open: (service: string) => ServiceState): void {
  const chunk = chunkCodec.decode(bytes);
  invariant(chunk, 'The objects in the snapshot cannot be read.');
  const state = open(chunk.service);
  const { table } = state;
  switch (chunk.type) {
    case 'urls':
      return chunk.items.forEach(({ session, url }) => state.urls.set(session, url));
    case 'counters':
      state.absentVersion = chunk.absentVersion;
      table.revision = chunk.revision;
      table.horizon = chunk.horizon;
      return;
    case 'objects':
      return chunk.items.forEach(({ objId, version, json }) => state.store(objId, version, json));
    case 'retired':
      return chunk.items.forEach((tombstone) => table.retire(tombstone.clientId, tombstone));
    case 'entries':
      return chunk.items.forEach((it) => table.put(it.clientId, it.objId, it.entry, it.entry, it));
    case 'format1Retired':
      return chunk.items.forEach((clientId) => table.retire(clientId, FORMAT_1_TOMBSTONE));
    case 'format1Entries':
      return chunk.items.forEach(({ clientId, objId, entry, activeAt }) =>
        table.put(clientId, objId, entry, FORMAT_1_ENTRY, { activeAt, horizon: 0 }),
      );
  }
}
