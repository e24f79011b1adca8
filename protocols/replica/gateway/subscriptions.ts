import { limits } from '../../../lib/core/limits.js';
import { Subjects } from '../../../lib/util/subjects.js';
import type { ClientConnection } from './client-connection.js';

interface Subscription {
  readonly connection: ClientConnection;
  readonly machine: string;
  readonly subject: string;
}

const costOf = (id: string): number => limits.itemOverheadBytes + 4 * id.length;

/** The subjects that each client listens to. */
export class Subscriptions {
  readonly #subjects = new Subjects<Subscription>();
  readonly #byConnection = new Map<ClientConnection, { bytes: number; all: Map<string, Subscription> }>();
  /** The subscriptions that have had a notification with no note in this turn. One message stands for them all. */
  readonly #due = new Set<Subscription>();

  /** `flushSoon` asks for a call of `flush`. */
  constructor(private readonly flushSoon: () => void) {}

  bytesOf(connection: ClientConnection): number {
    return this.#byConnection.get(connection)?.bytes ?? 0;
  }

  set(connection: ClientConnection, machine: string, subject: string, isWanted: boolean): void {
    const own = this.#byConnection.get(connection) ?? { bytes: 0, all: new Map<string, Subscription>() };
    this.#byConnection.set(connection, own);
    const id = `${machine.length} ${machine}${subject}`;
    const known = own.all.get(id);
    if (isWanted === (known !== undefined)) return;
    own.bytes += known ? -costOf(id) : costOf(id);
    if (known) {
      own.all.delete(id);
      this.#subjects.delete(machine, subject, known);
    } else {
      const subscription = { connection, machine, subject };
      own.all.set(id, subscription);
      this.#subjects.add(machine, subject, subscription);
    }
  }

  forget(connection: ClientConnection): void {
    for (const subscription of this.#byConnection.get(connection)?.all.values() ?? [])
      this.#subjects.delete(subscription.machine, subscription.subject, subscription);
    this.#byConnection.delete(connection);
  }

  notify(machine: string, subject: string, note: string | undefined): void {
    const subscriptions = this.#subjects.of(machine, subject);
    if (!subscriptions) return;
    for (const subscription of subscriptions) {
      // What comes before the attachment may be a repeat. The client allows for a gap there.
      if (subscription.connection.nonce === undefined) continue;
      if (note === undefined) this.#due.add(subscription);
      else subscription.connection.tell({ type: 'notified', machine, subject, note });
    }
    this.flushSoon();
  }

  flush(): void {
    for (const { connection, machine, subject } of this.#due)
      connection.tell({ type: 'notified', machine, subject, note: null });
    this.#due.clear();
  }
}
