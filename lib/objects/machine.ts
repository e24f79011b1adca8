import { captureWith, snapshotBy } from '../blocks/store/capture.js';
import { invariant } from '../core/errors.js';
import { stateFull, type Capture, type Machine, type MachineContext, type Result } from '../core/machine.js';
import { defineBlock } from '../machines/block.js';
import { FORMAT_1_ENTRY, FORMAT_1_TOMBSTONE, heldByTombstone, type ClientTable } from './client-table.js';
import { objectCommand, type ObjectCommand } from './commands.js';
import { NO_REPLIES, type Replies } from './entry.js';
import { ServiceState } from './service-state.js';
import { captureState, restoreChunk } from './snapshot.js';

export const objects = defineBlock({
  name: 'quorate.objects',
  encoding: 'binary',
  machine: () => new ObjectMachine(),
});

type Outcome = Extract<ObjectCommand, { baseVersion: number }>;

function* joined(parts: readonly Iterable<Buffer>[]): Iterable<Buffer> {
  for (const part of parts) yield* part;
}

/** `version` is the object's before the update. */
function repliesAfter(outcome: Outcome, replies: Replies, version: number): Replies {
  const { handle, attempt, fingerprint } = outcome.update;
  if ('result' in outcome)
    return { ...NO_REPLIES, handle: handle + 1, version: version + 1, fingerprint, result: outcome.result };
  const failure = { fingerprint, version, code: outcome.code, message: outcome.message };
  return {
    ...replies,
    attempt,
    failures: [...(attempt === replies.attempt ? replies.failures : []), failure],
  };
}

function checkRoom(growth: number, context: MachineContext): void {
  if (growth > 0 && !context.hasRoomFor(growth)) throw stateFull();
}

const idleClients = ({ clients }: ClientTable, idleMs: number, time: number): string[] =>
  [...clients].filter(([, { activeAt }]) => time - activeAt >= idleMs).map(([clientId]) => clientId);

/** A failure is recorded too. Otherwise a late copy could succeed after its client was told that it had failed. */
function settle(state: ServiceState, outcome: Outcome, context: MachineContext): Result {
  const { table } = state;
  const { capacity } = outcome;
  const time = context.expiryTime;
  const isFormat1 = outcome.type === 'format1Succeeded' || outcome.type === 'format1Failed';
  const update = isFormat1 ? { ...outcome.update, since: 0 } : outcome.update;
  const { clientId, objId } = update;
  if (isFormat1 && !table.hasFormat1RoomFor(clientId, capacity)) return false;
  if (table.whyFull(clientId, objId, capacity)) return false;
  const baseVersion = state.objects.get(objId)?.version ?? 0;
  if (table.classify(update) !== 'next' || baseVersion !== outcome.baseVersion) return false;
  const replies = repliesAfter(outcome, table.repliesOf(clientId, objId), state.versionOf(objId));
  const byObject = 'json' in outcome ? state.growthByObject(objId, outcome.json) : 0;
  checkRoom(byObject + table.growthBy(clientId, objId, replies), context);

  if ('json' in outcome) state.store(objId, replies.version, outcome.json);
  if (isFormat1) table.put(clientId, objId, replies, FORMAT_1_ENTRY, { activeAt: time, horizon: 0 });
  else table.record(update, replies, time);
  return 'json' in outcome ? replies.version : state.versionOf(objId);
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
    const { table } = state;
    const retire = (clientId: string): boolean =>
      table.retire(clientId, { revision: table.revision + 1, retiredAt: time });
    switch (command.type) {
      case 'retire': {
        const { clientId } = command;
        if (table.retired.has(clientId)) return false;
        if (!table.clients.has(clientId)) checkRoom(heldByTombstone(clientId), context);
        retire(clientId);
        table.trimRetired(command.capacity, time);
        return true;
      }
      case 'retireIdle': {
        const { length } = idleClients(table, command.idleMs, time).filter(retire);
        table.trimRetired(command.capacity, time);
        return length;
      }
      case 'makeRoom':
        return table.makeRoom(command.capacity, time);
      case 'delete':
        if (!state.objects.has(command.objId)) return false;
        state.store(command.objId, state.versionOf(command.objId) + 1, null);
        return true;
      case 'announce':
        if (command.url) state.urls.set(session, command.url);
        else state.urls.delete(session);
        return null;
      case 'format1Retire':
        return (
          table.hasFormat1RoomFor(command.clientId, command.capacity) &&
          table.retire(command.clientId, FORMAT_1_TOMBSTONE)
        );
      case 'format1RetireIdle':
        return idleClients(table, command.idleMs, time).filter((id) => table.retire(id, FORMAT_1_TOMBSTONE))
          .length;
      default:
        return settle(state, command, context);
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
    restoreChunk(bytes, (service) => this.#open(service));
  }

  #open(service: string): ServiceState {
    const state = this.#states.get(service) ?? new ServiceState();
    this.#states.set(service, state);
    return state;
  }
}
