import type { Socket } from 'socket.io';
import type { Adapter, BroadcastOptions } from 'socket.io-adapter';

/* What this adapter needs of Socket.IO beyond its declared types. */

export interface Packet {
  type: number;
  data: unknown[];
  id?: number;
}

/** The type of a packet that carries an event. */
export const EVENT = 2;

interface HostAdapter {
  apply(options: BroadcastOptions, visit: (socket: Socket) => void): void;
}

interface HostSocket {
  readonly pid: string;
  readonly acks: Map<number | undefined, unknown>;
  packet(packet: Packet): void;
  _onclose(reason: string): void;
}

export const hostAdapter = (adapter: Adapter): HostAdapter => adapter as unknown as HostAdapter;
export const hostSocket = (socket: Socket): HostSocket => socket as unknown as HostSocket;
