import { isIP } from 'node:net';
import { isLoopback, sameAddress, type Address } from '../../lib/core/address.js';
import type { DatagramSocket, Listener, MulticastGroup, Network } from '../../lib/core/env.js';
import { defineLayer } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import { checkMulticastAddress, multicastGroupFor, multicastOptions } from '../../lib/core/multicast.js';
import { option } from '../../lib/core/options.js';
import type { Transport } from '../../lib/core/services/transport.js';
import { ANYONE, envelopeOf, recipientTagOf } from '../../lib/wire/datagram.js';
import { FRAME_PREFIX_BYTES } from '../../lib/wire/frame.js';
import { controlFrame, helloFrom, type Control } from '../../lib/wire/handshake.js';
import { messageFrame } from '../../lib/wire/message.js';
import { SEAL_BYTES } from '../../lib/wire/seal.js';
import { binding, bindOptions, isOwn, usualPorts, whyUnreachable, type Binding } from './endpoint/binding.js';
import { PortProbe } from './connections/death-probe.js';
import { ClusterFilter } from './endpoint/cluster-filter.js';
import { OwnAddress } from './endpoint/own-address.js';
import { UnreachableAddresses } from './endpoint/unreachable-addresses.js';
import { TransportSecurity } from './endpoint/security.js';
import { Router, routerHeader, routerOptions } from './routing/router.js';
import { checkFrameSize, fits, loopBack, TOO_LARGE_TO_RELAY } from './sending.js';
import { TcpMesh } from './connections/tcp-mesh.js';
import { UdpReceiver } from './datagrams/udp-receiver.js';
import { UdpSeal } from './datagrams/udp-seal.js';

const MAX_DATAGRAM_BYTES = 65_000;
/** Holds the largest datagram. */
const SEND_BUFFER_BYTES = 65_536;
/** Fits a 1500-byte link under IPv6 and a tunnel's headers. One lost IP fragment would lose a whole datagram. */
const SAFE_DATAGRAM_BYTES = 1400;
const IP_AND_UDP_HEADER_BYTES = 48;
/** The size of an envelope with the longest possible names. */
const MAX_ENVELOPE_BYTES = 700;
/** The system charges about this much of the buffer for each byte that it holds. */
const BUFFER_OVERHEAD = 2;

const NO_ANSWER = 'no answer to datagrams. A firewall may drop UDP to that port';

/** Only on loopback do we know the whole path. */
function datagramBytesOn(network: Network, ip: string): number {
  const isLocal = isLoopback(ip);
  const mtu = network.interfaces().find((own) => (isLocal ? isLoopback(own.ip) : own.ip === ip))?.mtu;
  const fitting = mtu ? mtu - IP_AND_UDP_HEADER_BYTES : SAFE_DATAGRAM_BYTES;
  return Math.min(fitting, isLocal ? MAX_DATAGRAM_BYTES : SAFE_DATAGRAM_BYTES);
}

export const udp = defineLayer(
  {
    name: 'UDP',
    summary:
      'Sends messages as UDP datagrams. It encrypts them if a secret is set, and uses IP multicast if `mcast_addr` is set. It also listens on the TCP port of the same number, because a closed connection shows at once that a process has died.',
    options: {
      ...bindOptions,
      ...multicastOptions(
        'The IP multicast address. Without it, a multicast is sent to each member separately.',
        45588,
      ),
      ...routerOptions,
      recv_buf_size: option
        .size({ max: 2 ** 30 })
        .default(8_000_000)
        .describe(
          'The size of receive buffer to ask the system for. Send windows are limited to fit the size that it grants.',
        ),
      datagram_size: option
        .size({ min: 1200, max: MAX_DATAGRAM_BYTES })
        .optional()
        .describe(
          'The datagram size that batches and fragments must fit. By default it is 1400 bytes, or on loopback as much as the interface allows.',
        ),
    },
    check: checkMulticastAddress,
    header: routerHeader,
    provides: ['transport'],
  },
  (stack, options) => {
    const { network } = stack.env;
    let port: Binding<{ port: number; datagrams: DatagramSocket; listener: Listener }>;
    let group: MulticastGroup | undefined;
    let receiver: UdpReceiver | undefined;
    let seal: UdpSeal | undefined;
    const isProtected = Boolean(options.secret);
    const guard = isProtected ? 'cipher' : 'checksum';
    let packetBytes = 0;
    let toAnyone: Buffer;
    const envelopes = new WeakMap<Member, Buffer>();
    let others: readonly Member[] = [];

    // A firewall may refuse TCP and pass UDP, so only a member that once accepted can be found dead.
    const watched = new Set<string>();
    const security = new TransportSecurity(stack, options);
    /** No datagram is ever refused, so this lists all that were asked and are not in the view. */
    const asked = new UnreachableAddresses(stack.env.clock);
    /** A failed connection to one of those says more. */
    const dialled = new UnreachableAddresses(stack.env.clock);
    const ownAddress = new OwnAddress(stack);
    const ports = usualPorts(options);
    const clusterFilter = new ClusterFilter(stack, ports, asked);
    const deathProbe = new PortProbe(stack, security, clusterFilter);
    const router = new Router(stack, 'UDP', options.relay, (to, message) => {
      const frame = messageFrame(message, guard, envelopeFor(to));
      if (fits(frame, MAX_DATAGRAM_BYTES)) port.socket.datagrams.send(to.address, sealed(frame));
      else stack.drop(TOO_LARGE_TO_RELAY);
    });
    const mesh = new TcpMesh(stack, {
      security,
      clusterFilter,
      unreachableAddresses: dialled,
      handshakeTimeoutMs: 2000,
      idleTimeoutMs: 30_000,
      maxQueuedBytes: 0,
      connected: ({ id }) => void watched.add(id),
      reached: (elapsedMs) => router.onDialAccepted(elapsedMs),
      received: (message) => router.receive(message),
      died: (member) =>
        watched.has(member.id) &&
        router.onDisconnected(member) &&
        stack.notify({ type: 'disconnected', member }),
    });

    function envelopeFor(to: Member | undefined): Buffer | undefined {
      if (to && !envelopes.has(to))
        envelopes.set(to, envelopeOf(helloFrom(stack.self, clusterFilter.scope), recipientTagOf(to)));
      return to ? envelopes.get(to) : toAnyone;
    }

    const sealed = (frame: Buffer[]): Buffer[] => seal?.seal(frame) ?? frame;

    const frameFor = (to: Member | undefined, message: Message): Buffer[] =>
      sealed(checkFrameSize(messageFrame(message, guard, envelopeFor(to)), MAX_DATAGRAM_BYTES));

    const sendControl = (to: Member, control: Control): void =>
      port.socket.datagrams.send(to.address, sealed(controlFrame(control, envelopeFor(to))));

    const transport: Transport = {
      maxMessageBytes: MAX_DATAGRAM_BYTES - MAX_ENVELOPE_BYTES,
      get packetBytes() {
        return packetBytes;
      },
      get bufferBytes() {
        return port.socket.datagrams.receiveBufferBytes / BUFFER_OVERHEAD;
      },
      get boundIp() {
        return port.bound.host;
      },
      get triedPorts() {
        return port.tried;
      },
      get group() {
        return group?.address;
      },
      ports,
      // With a multicast address, PING uses that and scans no ports.
      expectScan: () => void (clusterFilter.isScanExpected = !options.mcast_addr),
      expectPeersAt: (hosts) => void ownAddress.peers.push(...hosts),
      get project() {
        return clusterFilter.privateProject;
      },
      isProtected,
      secrets: options.secret ?? [],
      unreachableAddresses: () =>
        asked.recent().map((one) => (one.reason === NO_ANSWER && dialled.at(one.address)) || one),
      doubts: () => ownAddress.doubts,
      onAdminRequest: (adminListener) => void (mesh.adminListener = adminListener),
      isolated: false,
      deathProbe,
      whyUnreachable: (ip) =>
        whyUnreachable(port, ip) ??
        (isIP(ip) === isIP(port.bound.host)
          ? undefined
          : `this member listens on ${port.bound.host}. Use addresses of one kind`),
      watch: (member) => void mesh.reach(member),
      roundTripMs: (member) => router.roundTripMs(member),
      sendToAddress(address, message, nobody) {
        if (isOwn(port, address)) return nobody();
        router.divertCopyTo(address, message);
        clusterFilter.check(address, nobody, (isUnlabelled) => {
          const isMissing =
            address !== group?.address && !others.some((other) => sameAddress(other.address, address));
          // Only a connection tells an empty port from a member with another secret, or one that is cut off.
          if (isMissing && (isUnlabelled || asked.note(address, NO_ANSWER)))
            mesh.sendToAddress(address, { nobody, isUnlabelled });
          port.socket.datagrams.send(address, frameFor(undefined, message));
        });
      },
    };

    const events = {
      datagram(bytes: Buffer, fromIp: string): void {
        // A group's socket also hears what other programs have joined on other interfaces.
        if (receiver && !whyUnreachable(port, fromIp)) receiver.receive(bytes, fromIp);
      },
      error: (error: unknown) =>
        stack.drop(
          `a datagram that the system refused (${(error as { code?: string }).code ?? 'no reason'})`,
        ),
    };

    return {
      services: { transport },
      async open() {
        port = await binding.open(
          network,
          ownAddress,
          options,
          security,
          async ({ host, port: wanted }: Address) => {
            if (options.mcast_addr) group = multicastGroupFor(host, options.mcast_addr, options);
            const receiveBufferBytes = options.recv_buf_size;
            const datagrams = await network.bind(
              {
                address: { host, port: wanted },
                receiveBufferBytes,
                sendBufferBytes: SEND_BUFFER_BYTES,
                group,
              },
              events,
            );
            try {
              const listener = await mesh.listen({ host, port: datagrams.port });
              return { port: datagrams.port, datagrams, listener };
            } catch (error) {
              await datagrams.close();
              throw error;
            }
          },
        );
        clusterFilter.open(port);
        deathProbe.open(port);
        return port.advertised;
      },
      start() {
        toAnyone = envelopeOf(helloFrom(stack.self, clusterFilter.scope), ANYONE);
        const datagramBytes = options.datagram_size ?? datagramBytesOn(network, port.bound.host);
        if (options.secret) seal = new UdpSeal(stack, security.keys, sendControl);
        packetBytes = datagramBytes - FRAME_PREFIX_BYTES - toAnyone.length - (seal ? SEAL_BYTES : 0);
        receiver = new UdpReceiver(stack, clusterFilter, seal, (message) => router.receive(message));
        deathProbe.start();
        mesh.start();
      },
      view(view) {
        others = view.members.filter(({ id }) => id !== stack.self.id);
        for (const { id } of view.left) watched.delete(id);
        router.view(view);
      },
      down(message) {
        const { to } = message;
        if (to?.id === stack.self.id) return loopBack(stack, message);
        if (!to && others.length === 0) return;
        const frame = frameFor(to, message);
        if (!to && group) {
          port.socket.datagrams.send(group.address, frame);
          return router.divertCopies(message);
        }
        for (const member of to ? [to] : others)
          if (!router.divert(member, message)) port.socket.datagrams.send(member.address, frame);
      },
      async close() {
        await port.socket.datagrams.close();
        mesh.close();
        deathProbe.close();
        clusterFilter.close();
        await port.socket.listener.close();
      },
    };
  },
);
