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
        .describe(
          'How long a suspected member has to answer. The measured round trip is allowed for on top of this.',
        ),
      num_msgs: option
        .integer({ min: 1, max: 100 })
        .default(5)
        .describe('How many times the member is asked within that time.'),
    },
    header: { ask: {}, alive: { viewId: 'string' } },
    provides: ['verification'],
  },
  (stack, { timeout, num_msgs: asks }) => {
    const pending = new Map<string, { asked: number }>();

    function ask(member: Member, verification: { asked: number }): void {
      if (pending.get(member.id) !== verification) return;
      if (verification.asked++ === asks) {
        pending.delete(member.id);
        return stack.notify({ type: 'suspect', member });
      }
      stack.send(member, 'urgent', { type: 'ask' });
      const waitMs = timeout + 1.5 * roundTripMs(stack, member);
      stack.env.clock.after(waitMs / asks, () => ask(member, verification));
    }

    function verify(member: Member): void {
      if (pending.has(member.id)) return;
      const verification = { asked: 0 };
      pending.set(member.id, verification);
      ask(member, verification);
    }

    return {
      services: { verification: { verify } },
      // A member from another view has just answered in the view change. Its earlier answers named the wrong view.
      view({ together }) {
        for (const id of pending.keys()) if (!together.some((member) => member.id === id)) pending.delete(id);
      },
      notice(notice) {
        if (notice.type !== 'suspect') return undefined;
        verify(notice.member);
        return 'consumed';
      },
      up({ sender }, header) {
        const viewId = stack.view?.id ?? '';
        if (header.type === 'ask') stack.send(sender, 'urgent', { type: 'alive', viewId });
        // An answer from another view does not clear the suspicion: that member has left this view.
        else if (header.viewId === viewId) pending.delete(sender.id);
      },
    };
  },
);
