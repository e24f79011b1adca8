import { defineLayer } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import { SUSPICION_REPEAT_MS } from '../../lib/core/notice.js';
import { option } from '../../lib/core/options.js';
import { roundTripTicks } from '../../lib/core/services/round-trip.js';

export const fdAll = defineLayer(
  {
    name: 'FD_ALL',
    summary:
      'Sends heartbeats, and suspects a member whose heartbeats stop. This finds members that hang or are cut off.',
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
    header: { heartbeat: { viewId: 'string', viewNumber: 'long' } },
  },
  (stack, { interval, timeout }) => {
    // Silence is counted in ticks and not read from the clock, so a member that was itself stalled suspects nobody.
    const ticksPerBeat = Math.ceil(interval / SUSPICION_REPEAT_MS);
    const tickMs = interval / ticksPerBeat;
    let watched = new Map<string, { member: Member; silentTicks: number }>();
    let ticks = 0;

    function beat(to: Member | undefined): void {
      const { view } = stack;
      if (view) stack.send(to, 'urgent', { type: 'heartbeat', viewId: view.id, viewNumber: view.number });
    }

    function tick(): void {
      if (++ticks % ticksPerBeat === 0) beat(undefined);
      for (const entry of watched.values()) {
        const { member } = entry;
        // A new member's first heartbeat may have to wait for a connection.
        if (++entry.silentTicks * tickMs > timeout + 2 * tickMs * roundTripTicks(stack, tickMs, member))
          stack.notify({ type: 'suspect', member });
      }
    }

    return {
      start: () => void stack.every(tickMs, tick),
      // All members have just answered in the view change, so their counts start at 0.
      view({ members }) {
        const others = members.filter(({ id }) => id !== stack.self.id);
        watched = new Map(others.map((member) => [member.id, { member, silentTicks: 0 }]));
      },
      up({ sender, to }, { viewId, viewNumber }) {
        const entry = watched.get(sender.id);
        if (entry && viewId === stack.view?.id) {
          entry.silentTicks = 0;
          return;
        }
        // The sender still has us in its view. Our heartbeat tells it that it was excluded.
        if (!entry && !to) beat(sender);
        stack.notify({ type: 'elsewhere', member: sender, viewId, viewNumber });
      },
    };
  },
);
