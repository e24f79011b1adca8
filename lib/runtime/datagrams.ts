import { isIPv6 } from 'node:net';
import { DgramAsPromised, type SocketAsPromised } from 'dgram-as-promised';
import { formatAddress, isWildcard } from '../core/address.js';
import type { DatagramEvents, DatagramOptions, DatagramSocket, MulticastGroup } from '../core/env.js';
import { messageOf, QuorateError } from '../core/errors.js';
import { interfaces } from './interfaces.js';

/** What may wait for a busy network card. More is dropped, as the card would drop it. */
const MAX_QUEUED_BYTES = 16 * 2 ** 20;

/** Linux grants less than asked without a word, and other systems refuse. */
function growBuffer(socket: SocketAsPromised, wantedBytes: number): void {
  for (let bytes = wantedBytes; bytes > socket.getRecvBufferSize() / 2; bytes = Math.floor(bytes / 2)) {
    try {
      return void socket.setRecvBufferSize(bytes);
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
  const { address, group } = options;
  const family = isIPv6(address.host) ? 6 : 4;
  const sockets: SocketAsPromised[] = [];
  const close = async (): Promise<void> => {
    await Promise.all(sockets.splice(0).map((socket) => socket.close()));
  };

  async function open(host: string, port: number, shared: boolean): Promise<SocketAsPromised> {
    const socket = DgramAsPromised.createSocket({
      type: `udp${family}`,
      reuseAddr: shared,
      // Destinations are IP addresses already, and the default lookup would put each send off by a tick.
      lookup: (ip, _options, found) => found(null, ip, family),
    });
    sockets.push(socket);
    // Without `exclusive`, the workers of node:cluster would share one socket.
    await socket.bind({ address: host, port, exclusive: true });
    growBuffer(socket, options.receiveBufferBytes);
    // The wrapper's iterator loses datagrams, and an error that it stores would fail the next, unrelated send.
    socket.socket.removeAllListeners('error').on('error', (error) => events.error(error));
    return socket;
  }

  async function join(
    sender: SocketAsPromised,
    { address: { host, port }, ttl }: MulticastGroup,
  ): Promise<void> {
    try {
      const device = interfaceOf(address.host);
      if (device) sender.setMulticastInterface(device);
      sender.setMulticastTTL(ttl);
      // Bound to the group's address, it gets neither unicasts nor other groups' traffic. Windows cannot do that.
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
    if (group) await join(main, group);
    const failed = (error: unknown): void => events.error(error);
    for (const { socket } of sockets)
      socket.on('message', (bytes, from) => events.datagram(bytes, from.address));
    return {
      port: main.address().port,
      receiveBufferBytes: Math.min(...sockets.map((socket) => socket.getRecvBufferSize())),
      send({ host, port }, parts) {
        if (main.socket.getSendQueueSize() < MAX_QUEUED_BYTES)
          main.send(parts as Buffer[], port, host).catch(failed);
      },
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}
