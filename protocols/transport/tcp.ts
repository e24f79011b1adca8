import type { Listener } from '../../lib/core/env.js';
import { defineLayer } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import { option } from '../../lib/core/options.js';
import type { Transport } from '../../lib/core/services/transport.js';
import { MAX_FRAME_BODY_BYTES } from '../../lib/wire/frame.js';
import { messageFrame } from '../../lib/wire/message.js';
import { binding, bindOptions, isOwn, usualPorts, whyUnreachable, type Binding } from './endpoint/binding.js';
import { PortProbe } from './connections/death-probe.js';
import { ClusterFilter } from './endpoint/cluster-filter.js';
import { OwnAddress } from './endpoint/own-address.js';
import { UnreachableAddresses } from './endpoint/unreachable-addresses.js';
import { certificateOptions, checkCertificates, TransportSecurity } from './endpoint/security.js';
import { Router, routerHeader, routerOptions } from './routing/router.js';
import { checkFrameSize, fits, loopBack, TOO_LARGE_TO_RELAY } from './sending.js';
import { SilentConnections } from './connections/silent-connections.js';
import { TcpMesh } from './connections/tcp-mesh.js';

export const tcp = defineLayer(
  {
    name: 'TCP',
    summary:
      'Sends messages over one TCP connection for each pair of members. It uses TLS if a secret or a certificate is set.',
    options: {
      ...bindOptions,
      ...certificateOptions,
      ...routerOptions,
      sock_conn_timeout: option
        .duration()
        .default(2000)
        .describe(
          'If a connection is not up after this long, the member dials again. The first attempt stays open for eight times as long, in case the link is slow.',
        ),
      idle_timeout: option
        .duration({ min: 100 })
        .default(10_000)
        .describe(
          'A connection is closed and made again if nothing arrives on it for this long, not even a keepalive. An unused connection in a group of more than 10 is given 30 times as long.',
        ),
      max_queued_bytes: option
        .size({ min: MAX_FRAME_BODY_BYTES })
        .default(16_000_000)
        .describe(
          'How many bytes may be queued for one slow peer. Further messages are dropped, and the layers above send them again.',
        ),
    },
    check: checkCertificates,
    header: routerHeader,
    provides: ['transport'],
  },
  (stack, options) => {
    const { network } = stack.env;
    const security = new TransportSecurity(stack, options);
    const ownAddress = new OwnAddress(stack);
    const ports = usualPorts(options);
    const unreachableAddresses = new UnreachableAddresses(stack.env.clock);
    const clusterFilter = new ClusterFilter(stack, ports, unreachableAddresses);
    const deathProbe = new PortProbe(stack, security, clusterFilter);
    const isProtected = Boolean(options.secret ?? options.tls_cert);
    const frameOf = (message: Message): Buffer[] =>
      messageFrame(message, isProtected ? 'cipher' : 'checksum');
    const router = new Router(stack, 'TCP', options.relay, (to, message) => {
      const frame = frameOf(message);
      if (fits(frame, MAX_FRAME_BODY_BYTES)) mesh.reach(to).send(frame, message.lane === 'urgent');
      else stack.drop(TOO_LARGE_TO_RELAY);
    });
    const mesh: TcpMesh = new TcpMesh(stack, {
      security,
      clusterFilter,
      unreachableAddresses,
      handshakeTimeoutMs: options.sock_conn_timeout,
      maxQueuedBytes: options.max_queued_bytes,
      idleTimeoutMs: options.idle_timeout,
      reached: (elapsedMs) => router.onDialAccepted(elapsedMs),
      received: (message) => router.receive(message),
      died: (member) => router.onDisconnected(member) && stack.notify({ type: 'disconnected', member }),
    });
    let port: Binding<Listener>;
    let others: readonly Member[] = [];

    const transport: Transport = {
      maxMessageBytes: MAX_FRAME_BODY_BYTES,
      packetBytes: MAX_FRAME_BODY_BYTES,
      bufferBytes: Infinity,
      get boundIp() {
        return port.bound.host;
      },
      get triedPorts() {
        return port.tried;
      },
      group: undefined,
      ports,
      expectScan: () => void (clusterFilter.isScanExpected = true),
      expectPeersAt: (hosts) => void ownAddress.peers.push(...hosts),
      get project() {
        return clusterFilter.privateProject;
      },
      isProtected,
      secrets: options.secret ?? [],
      unreachableAddresses: () => unreachableAddresses.recent(),
      problem: () => security.problem,
      doubts: () => ownAddress.doubts,
      onAdminRequest: (adminListener) => void (mesh.adminListener = adminListener),
      isolated: false,
      deathProbe,
      keepSilentConnections() {
        const silent = (mesh.silent ??= new SilentConnections());
        return (to, message) => silent.write(to.id, frameOf(message));
      },
      whyUnreachable: (ip) => whyUnreachable(port, ip),
      watch: (member) => void mesh.reach(member),
      roundTripMs: (member) => router.roundTripMs(member),
      sendToAddress(address, message, nobody) {
        if (isOwn(port, address)) return nobody();
        router.divertCopyTo(address, message);
        clusterFilter.check(address, nobody, (isUnlabelled) =>
          mesh.sendToAddress(address, { frame: frameOf(message), nobody, isUnlabelled }),
        );
      },
    };

    return {
      services: { transport },
      async open() {
        port = await binding.open(network, ownAddress, options, security, (address) => mesh.listen(address));
        clusterFilter.open(port);
        deathProbe.open(port);
        return port.advertised;
      },
      start() {
        deathProbe.start();
        mesh.start();
      },
      view(view) {
        others = view.members.filter(({ id }) => id !== stack.self.id);
        router.view(view);
      },
      down(message) {
        const { to, lane } = message;
        if (to?.id === stack.self.id) return loopBack(stack, message);
        if (!to && others.length === 0) return;
        const frame = checkFrameSize(frameOf(message), MAX_FRAME_BODY_BYTES);
        for (const member of to ? [to] : others)
          if (!router.divert(member, message)) mesh.reach(member).send(frame, lane === 'urgent');
      },
      close() {
        mesh.close();
        deathProbe.close();
        clusterFilter.close();
        return port.socket.close();
      },
    };
  },
);
