import { defineLayer } from '../../lib/core/layer.js';
import { MAX_FRAME_BODY_BYTES } from '../../lib/wire/frame.js';
import { loopBack } from './sending.js';

export const loopback = defineLayer(
  {
    name: 'LOOPBACK',
    summary: 'The transport and discovery for a group of one member. It opens no socket.',
    provides: ['transport', 'discovery'],
  },
  (stack) => ({
    services: {
      transport: {
        maxMessageBytes: MAX_FRAME_BODY_BYTES,
        packetBytes: MAX_FRAME_BODY_BYTES,
        bufferBytes: Infinity,
        boundIp: '127.0.0.1',
        group: undefined,
        triedPorts: { first: 0, range: 0 },
        ports: { first: 0, range: 0 },
        isolated: true,
        isProtected: false,
        secrets: [],
        unreachableAddresses: () => [],
        expectScan: () => undefined,
        onAdminRequest: () => undefined,
        whyUnreachable: () => 'LOOPBACK reaches nobody. Use TCP',
        watch: () => undefined,
        sendToAddress: (_address, _message, nobody) => nobody(),
      },
      discovery: {
        search(complete) {
          if (complete) stack.env.clock.atTurnEnd(complete);
          return {
            unanswered: () => [],
            asked: () => [],
            refused: () => [],
            isOpenEnded: false,
            isExhaustive: true,
          };
        },
        ask: () => undefined,
      },
    },
    open: () => Promise.resolve({ host: 'local', port: 0 }),
    down(message) {
      if (message.to?.id === stack.self.id) loopBack(stack, message);
    },
  }),
);
