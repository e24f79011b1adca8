import { inChunks } from '../blocks/chunks.js';
import { invariant } from '../core/errors.js';
import type { Machine, MachineContext, Result } from '../core/replication.js';
import type { VariantOf } from '../core/schema.js';
import { nullable } from '../core/schema.js';
import { variantCodec } from '../wire/codec.js';
import { bytesOf, capacitySchema, entrySchema, Ledger, NO_ENTRY, updateSchema } from './ledger.js';

export const OBJECTS = 'quorate.objects';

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
  /** It holds for as long as the sender's session. An empty one withdraws it. */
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

function* entriesOf({
  clients,
}: Ledger): Iterable<{ clientId: string; activeAt: number; objId: string; entry: typeof NO_ENTRY }> {
  for (const [clientId, { activeAt, entries }] of clients)
    for (const [objId, entry] of entries ?? []) yield { clientId, activeAt, objId, entry };
}

function* retiredOf({ clients }: Ledger): Iterable<string> {
  for (const [clientId, { entries }] of clients) if (!entries) yield clientId;
}

const EMPTY_LEDGER = new Ledger();

/** The ledgers of all object services. It runs no method: it takes an outcome, or drops it. */
export class ObjectMachine implements Machine {
  readonly #ledgers = new Map<string, Ledger>();

  /** Only for reading. */
  ledger(service: string): Ledger {
    return this.#ledgers.get(service) ?? EMPTY_LEDGER;
  }

  apply(bytes: Buffer, { expiryTime: time, session }: MachineContext): Result {
    const command = objectCommand.decode(bytes);
    invariant(command, 'An object service got a command that it cannot read.');
    const ledger = this.#open(command.service);
    switch (command.type) {
      case 'retire':
        return (
          !ledger.refusalIfFull(command.clientId, undefined, command.capacity) &&
          ledger.retire(command.clientId)
        );
      case 'retireIdle':
        return [...ledger.clients].filter(
          ([id, { activeAt }]) => time - activeAt >= command.idleMs && ledger.retire(id),
        ).length;
      case 'announce':
        if (command.url) ledger.urls.set(session, command.url);
        else ledger.urls.delete(session);
        return null;
      default:
        return this.#settle(ledger, command, time);
    }
  }

  /** Services read their ledger directly. */
  query(): Result {
    return null;
  }

  sessionEnded({ session }: MachineContext): void {
    for (const { urls } of this.#ledgers.values()) urls.delete(session);
  }

  *snapshot(): Iterable<Buffer> {
    for (const [service, ledger] of this.#ledgers) {
      yield chunkCodec.encode({
        type: 'urls',
        service,
        items: Array.from(ledger.urls, ([session, url]) => ({ session, url })),
      });
      for (const chunk of inChunks(ledger.objects, ([objId, { json }]) => objId.length + json.length))
        yield chunkCodec.encode({
          type: 'objects',
          service,
          items: chunk.map(([objId, object]) => ({ objId, ...object })),
        });
      for (const items of inChunks(retiredOf(ledger), (clientId) => clientId.length))
        yield chunkCodec.encode({ type: 'retired', service, items });
      for (const items of inChunks(entriesOf(ledger), ({ objId, entry }) => bytesOf(objId, entry)))
        yield chunkCodec.encode({ type: 'entries', service, items });
    }
  }

  restore(bytes: Buffer): void {
    const chunk = chunkCodec.decode(bytes);
    invariant(chunk, 'The objects in the snapshot cannot be read.');
    const ledger = this.#open(chunk.service);
    if (chunk.type === 'urls') for (const { session, url } of chunk.items) ledger.urls.set(session, url);
    else if (chunk.type === 'objects')
      for (const { objId, version, json } of chunk.items) ledger.objects.set(objId, { version, json });
    else if (chunk.type === 'retired') for (const clientId of chunk.items) ledger.retire(clientId);
    else
      for (const { clientId, objId, entry, activeAt } of chunk.items)
        ledger.record(clientId, objId, entry, activeAt);
  }

  #open(service: string): Ledger {
    const ledger = this.#ledgers.get(service) ?? new Ledger();
    this.#ledgers.set(service, ledger);
    return ledger;
  }

  /** A failure is recorded too. Otherwise a late copy could succeed after its client was told that it had failed. */
  #settle(
    ledger: Ledger,
    command: Extract<ObjectCommand, { type: 'succeeded' | 'failed' }>,
    time: number,
  ): boolean {
    const { clientId, objId, handle, attempt, fingerprint } = command.update;
    if (ledger.judge(command.update) !== 'due' || ledger.versionOf(objId) !== command.baseVersion)
      return false;
    if (ledger.refusalIfFull(clientId, objId, command.capacity)) return false;
    if (command.type === 'succeeded') {
      const version = command.baseVersion + 1;
      ledger.objects.set(objId, { version, json: command.json });
      ledger.record(
        clientId,
        objId,
        { ...NO_ENTRY, handle: handle + 1, version, fingerprint, result: command.result },
        time,
      );
      return true;
    }
    const entry = ledger.entryOf(clientId, objId) ?? NO_ENTRY;
    const failure = {
      fingerprint,
      version: command.baseVersion,
      code: command.code,
      message: command.message,
    };
    ledger.record(
      clientId,
      objId,
      { ...entry, attempt, failures: [...(attempt === entry.attempt ? entry.failures : []), failure] },
      time,
    );
    return true;
  }
}
