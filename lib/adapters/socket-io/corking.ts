import { EventEmitter } from 'node:events';
import { Writable } from 'node:stream';
import type { Socket } from 'socket.io';

/** These are private, so another engine or release may lack any of them. Then nothing is corked. */
interface Connection {
  readonly server?: unknown;
  readonly transport?: { readonly socket?: { readonly _socket?: unknown } | null };
}

const engines = new WeakSet<object>();

/**
 * Broadcasts reach a member in batches, and Engine.IO makes a system call for each packet and client. With the TCP
 * socket corked from its `flush` event to its `drain` event, which follows in the same turn, it makes one for all.
 * In bursts of 50, that takes about a third of the CPU time.
 */
export function corkFlushes({ conn }: Socket): void {
  const engine = (conn as unknown as Connection).server;
  if (!(engine instanceof EventEmitter) || engines.has(engine)) return;
  engines.add(engine);
  const corked = new WeakMap<Connection, Writable>();
  engine.on('flush', (connection: Connection, packets: unknown[]) => {
    const stream = packets.length > 1 && connection.transport?.socket?._socket;
    if (!(stream instanceof Writable) || corked.has(connection)) return;
    corked.set(connection, stream);
    stream.cork();
  });
  engine.on('drain', (connection: Connection) => {
    corked.get(connection)?.uncork();
    corked.delete(connection);
  });
}
