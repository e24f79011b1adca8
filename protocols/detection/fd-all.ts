import { defineLayer } from '../../lib/core/layer.js';
import { option } from '../../lib/core/options.js';
import { HeartbeatDetector, heartbeatHeader } from './heartbeat-detector.js';

export const fdAll = defineLayer(
  {
    name: 'FD_ALL',
    summary:
      'Sends heartbeats, and suspects a member whose heartbeats stop. This finds members that hang or are cut off. In a group of more than 10, each member exchanges heartbeats with four others, and tells the rest whom it misses.',
    options: {
      interval: option.duration().default(1000).describe('The time between heartbeats.'),
      timeout: option
        .duration()
        .default(6000)
        .describe('A member is suspected after this long without a heartbeat from it.'),
    },
    check: ({ interval, timeout }) =>
      timeout > interval
        ? undefined
        : {
            option: 'timeout',
            message: `A timeout of ${timeout} ms ends before the next heartbeat is due. Make it several times the interval of ${interval} ms.`,
          },
    header: heartbeatHeader,
  },
  (stack, { interval, timeout }) => {
    const detector = new HeartbeatDetector(stack, interval, timeout);
    return {
      start: () => void stack.every(detector.tickMs, () => detector.tick()),
      view: (view) => detector.view(view),
      up: ({ sender }, header) => detector.receive(sender, header),
    };
  },
);
