import { defineLayer } from '../../lib/core/layer.js';
import { limits } from '../../lib/core/limits.js';
import type { Message } from '../../lib/core/message.js';
import { option } from '../../lib/core/options.js';
import { roundTripTicks } from '../../lib/core/services/round-trip.js';
import { costOf, ViewOrder } from './view-order.js';

/** Keeps an announcement within one small packet. */
const MAX_RANKS_PER_MESSAGE = 500;
const STUCK_MS = 100;

/**
 * Senders multicast as usual, and the coordinator multicasts only the order. Virtual synchrony covers both, so a new
 * sequencer has nothing to resend and no duplicates to filter.
 */
export const sequencer = defineLayer(
  {
    name: 'SEQUENCER',
    summary:
      'Total order. All members deliver all multicasts in the same order, which the coordinator chooses.',
    options: {
      window_size: option
        .size({ min: 1000, max: 2 ** 30 })
        .default(2_000_000)
        .describe(
          "How many bytes of a member's own multicasts may be waiting to be ordered. Beyond that, its sends wait.",
        ),
    },
    header: { data: {}, order: { viewId: 'string', ranks: ['int'] } },
    everywhere: true,
    requires: ['multicast', 'membership'],
    provides: ['total-order'],
  },
  (stack, { window_size: windowBytes }) => {
    let order: ViewOrder | undefined;
    let unannounced: number[] = [];
    /** The size of our own multicasts that we have not yet delivered. */
    let ownBytes = 0;
    let ticksSinceDelivery = 0;

    // The sequencer has every message that it has ordered. Ask it, so that a sender that cannot reach us does not block
    // all others.
    const watchAwaited = stack.whileBusy(STUCK_MS, () => {
      const awaited = order?.awaited;
      const coordinator = order?.view.coordinator;
      if (coordinator && awaited && ticksSinceDelivery++ > roundTripTicks(stack, STUCK_MS, coordinator)) {
        stack.service('multicast').askFor(awaited, coordinator);
        ticksSinceDelivery = 1;
      }
      return awaited !== undefined;
    });

    function deliver(message: Message): void {
      ticksSinceDelivery = 0;
      stack.up(message);
      if (message.sender.id !== stack.self.id) return;
      const wasFull = ownBytes >= windowBytes;
      ownBytes -= costOf(message);
      if (wasFull && ownBytes < windowBytes) stack.notify({ type: 'room' });
    }

    function announce(): void {
      const ranks = unannounced;
      unannounced = [];
      if (order && ranks.length > 0)
        stack.send(undefined, 'group', { type: 'order', viewId: order.view.id, ranks });
    }
    const announceSoon = stack.oncePerTurn(announce);

    return {
      services: { 'total-order': {} },
      hasRoom: (to) => to !== undefined || ownBytes < windowBytes,
      // Holding more than a sender's window allows means that only this member is stuck, missing a message or its
      // order.
      isBackedUp: (multicasts) =>
        multicasts && (order?.mostBytesFromOne ?? 0) > 2 * (limits.payloadBytes + windowBytes),
      view(view) {
        order?.finish();
        order = new ViewOrder(view, deliver);
        unannounced = [];
      },
      down(message) {
        if (message.to || message.lane !== 'group') return stack.down(message);
        ownBytes += costOf(message);
        stack.down(message, { type: 'data' });
      },
      up(message, header) {
        if (!order || message.to || message.lane !== 'group')
          return stack.drop('an ordered message that is no multicast');
        // An announcement that a view change held back arrives in the next view, and means nothing there.
        if (header.type === 'order') {
          if (header.viewId === order.view.id) order.addOrder(header.ranks);
          return order.awaited && watchAwaited();
        }
        const rank = order.add(message);
        if (order.view.coordinator.id !== stack.self.id) return;
        if (unannounced.push(rank) === MAX_RANKS_PER_MESSAGE) announce();
        else announceSoon();
      },
    };
  },
);
