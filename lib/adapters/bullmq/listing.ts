import { randomUUID } from 'node:crypto';
import type { SessionResource } from '../../machines/session.js';
import type { Connection } from './connection.js';

/** Shows a worker in `getWorkers`, or a listener in `getQueueEvents`, through any change of session. */
export class Listing implements SessionResource {
  readonly #id = randomUUID();
  #session: number | undefined;

  constructor(
    private readonly connection: Pick<Connection, 'handle' | 'submit' | 'closing' | 'emit'>,
    private readonly name: string,
  ) {}

  /** Resolves to the id of the latest event. */
  start(): Promise<string> {
    const { session, member } = this.connection.handle;
    session.resources.add(this);
    this.#session = session.id;
    const argument = { id: this.#id, name: this.name, member };
    return this.connection.submit({ name: 'connect', queueKey: '', argument });
  }

  stop(): void {
    this.connection.handle.session.resources.delete(this);
    // If this fails, the entry goes with the session.
    this.connection
      .submit({ name: 'disconnect', queueKey: '', argument: { id: this.#id } })
      .catch(() => undefined);
  }

  leaseChanged(): void {
    const { connection } = this;
    const [previous, { id }] = [this.#session, connection.handle.session];
    this.#session = id;
    if (id === undefined || id === previous || connection.closing) return;
    this.start().catch((error: unknown) => {
      if (!connection.closing) connection.emit('error', error);
    });
  }

  evict(): Promise<void> {
    return Promise.resolve();
  }
}
