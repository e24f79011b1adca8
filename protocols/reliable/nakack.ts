import { invariant } from '../../lib/core/errors.js';
import { defineLayer } from '../../lib/core/layer.js';
import type { Multicast } from '../../lib/core/services/delivery.js';

import { fitToBuffer, windowOptions } from './windows/options.js';
import { nakackHeader, ViewMulticasts } from './view-multicasts.js';

export const nakack = defineLayer(
  {
    name: 'NAKACK',
    summary:
      "Reliable multicast. Each member's multicasts reach all members once, in the order sent. The slowest receiver limits the sender's rate.",
    options: windowOptions,
    header: nakackHeader,
    requires: ['transport'],
    provides: ['multicast'],
  },
  (stack, options) => {
    let current: ViewMulticasts | undefined;
    let next: { readonly viewId: string; began(): void } | undefined;
    let drained: (() => void) | undefined;
    const startTicks = stack.whileBusy(options.xmit_interval, () => current?.tick() ?? false);

    // A flush would deliver the rest too, but a leaving member waits only so long for one.
    const checkDrainedSoon = stack.oncePerTurn(() => {
      const done = drained;
      if (!done || current?.isStable === false) return;
      drained = undefined;
      done();
    });

    const multicast: Multicast = {
      freeze: () => current?.freeze() ?? [],
      askFor: (origin, holder) => current?.askFor(origin, holder),
      remaining: () => current?.remaining() ?? 0,
      deliverUpTo(cut, events) {
        next = { viewId: cut.nextViewId, began: () => events.nextViewBegan() };
        if (current) current.deliverUpTo(cut, () => events.done());
        else events.done();
      },
    };

    return {
      services: { multicast },
      view(view) {
        current?.retire();
        current = new ViewMulticasts(
          stack,
          view,
          fitToBuffer(options, stack.service('transport'), view.members.length),
          startTicks,
        );
        next = undefined;
        if (drained) checkDrainedSoon();
      },
      hasRoom: (to) => to !== undefined || (current?.hasRoom ?? false),
      down(message) {
        if (message.to || message.lane !== 'group') return stack.down(message);
        invariant(
          current,
          'A layer below GMS multicast on the group lane before the first view. Move it above GMS.',
        );
        current.send(message);
      },
      up(message, header) {
        if (header.viewId === next?.viewId) next.began();
        if (header.viewId === current?.view.id) current.receive(message, header);
        if (drained) checkDrainedSoon();
      },
      drain(done) {
        drained = done;
        current?.probe();
        checkDrainedSoon();
        // If we are alone in the view, or backed up ourselves, no incoming message triggers the check.
        stack.every(options.xmit_interval, checkDrainedSoon);
      },
    };
  },
);
