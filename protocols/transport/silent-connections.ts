import type { Connection, ConnectionEvents } from '../../lib/core/env.js';

const MAX_KEPT = 16;

/**
 * Sockets that were given up because their peers fell silent. A frozen process completes no handshake, but its system
 * still takes what is written to an old connection, so this is the only way to leave it a message.
 */
export class SilentConnections {
  /** By the id of the peer, oldest first. */
  readonly #sockets = new Map<string, Connection>();

  /** Any sign from the other end closes it, and the two then connect anew. */
  keep(id: string, socket: Connection): ConnectionEvents {
    this.forget(id);
    this.#sockets.set(id, socket);
    for (const oldest of [...this.#sockets.keys()].slice(0, -MAX_KEPT)) this.forget(oldest);
    const forget = (): void => this.forget(id);
    return { data: forget, closed: forget, drain: () => undefined };
  }

  write(id: string, frame: readonly Buffer[]): void {
    const socket = this.#sockets.get(id);
    if (socket && !socket.write(frame)) this.forget(id);
  }

  forget(id: string): void {
    this.#sockets.get(id)?.close();
    this.#sockets.delete(id);
  }

  close(): void {
    for (const id of this.#sockets.keys()) this.forget(id);
  }
}
