import type { Connection, ConnectionEvents } from '../../../lib/core/env.js';

const MAX_KEPT = 16;

/**
 * Keeps the sockets of peers that have timed out. A frozen process completes no handshake, but its kernel still accepts
 * data on an old connection. So this is the only way to leave it a message.
 */
export class SilentConnections {
  /** By the id of the peer, oldest first. */
  readonly #sockets = new Map<string, Connection>();

  /** Any data from the other end closes the socket, and the two members then connect again. */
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
