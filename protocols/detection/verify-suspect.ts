import { defineLayer } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import { option } from '../../lib/core/options.js';
import { roundTripMs } from '../../lib/core/services/round-trip.js';

export const verifySuspect = defineLayer(
  {
    name: 'VERIFY_SUSPECT',
    summary:
      'Asks a suspected member whether it is alive, and passes the suspicion on only if it stays silent.',
    options: {
      timeout: option
        .duration()
        .default(150)
        .describe('How long a suspect has to answer, beyond the round trip.'),
      num_msgs: option
        .integer({ min: 1, max: 100 })
        .default(5)
        .describe('How many times it is asked meanwhile.'),
    },
    header: { ask: {}, alive: { viewId: 'string' } },
    provides: ['verification'],
  },
  (stack, { timeout, num_msgs: asks }) => {
    const cases = new Map<string, { asked: number }>();

    function pursue(member: Member, inquiry: { asked: number }): void {
      if (cases.get(member.id) !== inquiry) return;
      if (inquiry.asked++ === asks) {
        cases.delete(member.id);
        return stack.notify({ type: 'suspect', member });
      }
      stack.send(member, 'urgent', { type: 'ask' });
      const waitMs = timeout + 1.5 * roundTripMs(stack, member);
      stack.env.clock.after(waitMs / asks, () => pursue(member, inquiry));
    }

    function doubt(member: Member): void {
      if (cases.has(member.id)) return;
      const inquiry = { asked: 0 };
      cases.set(member.id, inquiry);
      pursue(member, inquiry);
    }

    return {
      services: { verification: { doubt } },
      // One that comes from another view has just answered in the change, and its earlier answers could not count.
      view({ together }) {
        for (const id of cases.keys()) if (!together.some((member) => member.id === id)) cases.delete(id);
      },
      notice(notice) {
        if (notice.type !== 'suspect') return undefined;
        doubt(notice.member);
        return 'consumed';
      },
      up({ sender }, header) {
        const viewId = stack.view?.id ?? '';
        if (header.type === 'ask') stack.send(sender, 'urgent', { type: 'alive', viewId });
        // One that lives on in another view is as lost to this view as a dead one.
        else if (header.viewId === viewId) cases.delete(sender.id);
      },
    };
  },
);
