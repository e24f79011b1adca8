import { createSocket, type Socket } from 'node:dgram';
import { once } from 'node:events';
import { isIPv6 } from 'node:net';
import { formatAddress, isWildcard } from '../core/address.js';
import type { DatagramEvents, DatagramOptions, DatagramSocket, MulticastGroup } from '../core/env.js';
import { messageOf, QuorateError } from '../core/errors.js';
import { nextTick } from '../util/real-time.js';
import { bufferTraffic } from './buffer-traffic.js';
import { makeRoomForSocket } from './descriptors.js';
import { interfaces } from './interfaces.js';
import { checkNetPermission } from './net-permission.js';

/** The most bytes that may wait for a busy network card. Further datagrams are dropped, as the card would drop them. */
const MAX_QUEUED_BYTES = 16 * 2 ** 20;

/**
 * If the size is too large, Linux silently grants less. Other systems throw, so the size is halved until it is
 * accepted.
 */
function growBuffer(socket: Socket, wantedBytes: number): void {
  for (let bytes = wantedBytes; bytes > socket.getRecvBufferSize() / 2; bytes = Math.floor(bytes / 2)) {
    try {
      return socket.setRecvBufferSize(bytes);
    } catch {
      continue;
    }
  }
}

/** IPv4 names an interface by its address, and IPv6 by its name. */
function interfaceOf(ip: string): string | undefined {
  if (isWildcard(ip)) return undefined;
  return isIPv6(ip) ? `::%${interfaces().find((candidate) => candidate.ip === ip)?.name ?? ''}` : ip;
}

export async function bindDatagrams(
  options: DatagramOptions,
  events: DatagramEvents,
): Promise<DatagramSocket> {
  checkNetPermission();
  const { address, group } = options;
  const family = isIPv6(address.host) ? 6 : 4;
  const sockets: Socket[] = [];
  const close = async (): Promise<void> => {
    await Promise.all(sockets.splice(0).map((socket) => once(socket.close(), 'close')));
  };

  async function open(host: string, port: number, shared: boolean): Promise<Socket> {
    const socket = createSocket({
      type: `udp${family}`,
      reuseAddr: shared,
      // Destinations are IP addresses already, and the default lookup would put each send off by a tick.
      lookup: (ip, _options, found) => found(null, ip, family),
    });
    sockets.push(socket);
    // With the synchronous lookup above, `bind` emits its outcome before it returns.
    const listening = once(socket, 'listening');
    makeRoomForSocket();
    // Without `exclusive`, the workers of node:cluster would share one socket.
    socket.bind({ address: host, port, exclusive: true });
    await listening;
    growBuffer(socket, options.receiveBufferBytes);
    return socket.on('error', (error) => events.error(error));
  }

  async function join(sender: Socket, { address: { host, port }, ttl }: MulticastGroup): Promise<void> {
    try {
      const device = interfaceOf(address.host);
      if (device) sender.setMulticastInterface(device);
      sender.setMulticastTTL(ttl);
      // A socket bound to the group's address gets neither unicasts nor other groups' traffic. Windows cannot bind so.
      const scoped = family === 6 && device ? host + device.slice(2) : host;
      const wildcard = family === 6 ? '::' : '0.0.0.0';
      (await open(process.platform === 'win32' ? wildcard : scoped, port, true)).addMembership(host, device);
    } catch (cause) {
      const cure = 'If this network has no multicast, leave mcast_addr out and list the hosts.';
      const message = `Cannot join ${formatAddress({ host, port })} on ${address.host}: ${messageOf(cause)}. ${cure}`;
      throw new QuorateError('BIND_FAILED', message, { cause });
    }
  }

  try {
    const main = await open(address.host, address.port, false);
    const { sendBufferBytes = 0 } = options;
    if (main.getSendBufferSize() < sendBufferBytes) main.setSendBufferSize(sendBufferBytes);
    if (group) await join(main, group);
    const sent = (error: unknown): void => (error ? events.error(error) : undefined);
    for (const socket of sockets)
      socket.on('message', (bytes, from) => {
        bufferTraffic.add(bytes.length);
        events.datagram(bytes, from.address);
      });
    return {
      port: main.address().port,
      receiveBufferBytes: Math.min(...sockets.map((socket) => socket.getRecvBufferSize())),
      send({ host, port }, parts) {
        for (const part of parts) bufferTraffic.add(part.length);
        try {
          if (main.getSendQueueSize() < MAX_QUEUED_BYTES) main.send(parts, port, host, sent);
        } catch (error) {
          // `send` throws for some addresses that a peer may have named, such as port 0.
          nextTick(sent, error);
        }
      },
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}
