import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { isIPv6 } from 'node:net';
import { makeRoomForSocket } from './descriptors.js';

const DISCARD_PORT = 9;

/** Connecting a UDP socket sends nothing. It only has the system choose a route, and with it the local address. */
export async function sourceFor(ip: string): Promise<string | undefined> {
  const socket = createSocket(isIPv6(ip) ? 'udp6' : 'udp4');
  try {
    makeRoomForSocket();
    // Without `exclusive`, a worker of node:cluster would share the primary's socket.
    await once(socket.bind({ port: 0, exclusive: true }), 'listening');
    socket.connect(DISCARD_PORT, ip);
    await once(socket, 'connect');
    return socket.address().address;
  } catch {
    return undefined;
  } finally {
    socket.close();
  }
}
