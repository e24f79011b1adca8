import { formatAddress, isLoopback, type Address } from '../core/address.js';
import type { DatagramEvents, DatagramOptions, DatagramSocket } from '../core/env.js';
import { systemError } from '../storage/memory/file-tree.js';
import { unwrap } from '../wire/datagram.js';
import { FRAME_PREFIX_BYTES } from '../wire/frame.js';
import { decodeControl } from '../wire/handshake.js';
import { Ports } from './ports.js';
import type { SimulatedProcess } from './process.js';
import type { Wires } from './wires.js';

export const MTU = { loopback: 65_536, ethernet: 1500 };

/** What Linux grants unless it has been told otherwise. */
const GRANTED_BUFFER_BYTES = 425_984;
const MACOS_SEND_BUFFER_BYTES = 9216;
const BYTES_PER_IP_FRAGMENT = MTU.ethernet - 28;

interface Receiver {
  readonly process: SimulatedProcess;
  readonly ip: string;
  readonly group: string | undefined;
  readonly events: DatagramEvents;
  /** Arrived, and not yet read by a stalled process. */
  unreadBytes: number;
  isOpen: boolean;
}

/** UDP and IP multicast. What cannot be delivered is lost, and a datagram is lost with any of its IP fragments. */
export class SimulatedDatagrams {
  readonly ports: Ports<Receiver>;

  constructor(private readonly wires: Wires) {
    this.ports = new Ports(wires);
  }

  bind(
    process: SimulatedProcess,
    { address, group, sendBufferBytes = 0 }: DatagramOptions,
    events: DatagramEvents,
  ): DatagramSocket {
    const ip = isLoopback(address.host) ? address.host : process.ip;
    const own = {
      process,
      ip,
      group: group && formatAddress(group.address),
      events,
      unreadBytes: 0,
      isOpen: true,
    };
    const { port, release } = this.ports.take(address, own);
    /** Datagrams on one path keep their order, unless a fault says otherwise. */
    const lastArrivals = new WeakMap<Receiver, number>();
    return {
      port,
      receiveBufferBytes: GRANTED_BUFFER_BYTES,
      send: (to, parts) => {
        const datagram = Buffer.concat(parts);
        if (this.wires.isMacOs && datagram.length > Math.max(MACOS_SEND_BUFFER_BYTES, sendBufferBytes))
          process.atTurnEnd(() => events.error(systemError('EMSGSIZE', 'message too long')));
        else if (own.isOpen && process.alive)
          for (const receiver of this.#receiversAt(own, to))
            this.#carry(own, receiver, datagram, lastArrivals);
      },
      close() {
        own.isOpen = false;
        release();
        return Promise.resolve();
      },
    };
  }

  #receiversAt(sender: Receiver, to: Address): Receiver[] {
    const key = this.wires.destinationOf(to);
    const single = this.ports.at(key);
    if (single) return [single];
    if (!this.wires.multicast) return [];
    return this.ports
      .all()
      .filter(({ group, ip }) => group === key && isLoopback(ip) === isLoopback(sender.ip));
  }

  #carry(
    sender: Receiver,
    receiver: Receiver,
    datagram: Buffer,
    lastArrivals: WeakMap<Receiver, number>,
  ): void {
    const { wires } = this;
    const [from, to] = [sender.process.name, receiver.process.name];
    if (receiver === sender || wires.isCut(from, to)) return;
    const deliver = (): void => {
      if (receiver.unreadBytes > GRANTED_BUFFER_BYTES / 2) return;
      receiver.unreadBytes += datagram.length;
      receiver.process.input(() => {
        receiver.unreadBytes -= datagram.length;
        if (receiver.isOpen) receiver.events.datagram(Buffer.from(datagram), sender.ip);
      });
    };

    const body = datagram.subarray(FRAME_PREFIX_BYTES);
    const isSealed = datagram.length < FRAME_PREFIX_BYTES || datagram.readUInt32LE() !== body.length;
    // An announcement of PING is a bare hello, with no message behind it.
    const message = isSealed || decodeControl(body) ? undefined : unwrap(body)?.message;
    const packets = isLoopback(sender.ip) ? 1 : Math.ceil(datagram.length / BYTES_PER_IP_FRAGMENT);
    if (!wires.admits({ from, to, frame: datagram, message, packets }, deliver)) return;
    const lineFreeAt = Math.max(lastArrivals.get(receiver) ?? 0, wires.scheduler.now + wires.delay());
    const arrival = lineFreeAt + datagram.length / wires.bytesPerMs;
    lastArrivals.set(receiver, arrival);
    wires.scheduler.at(arrival, deliver);
  }
}
