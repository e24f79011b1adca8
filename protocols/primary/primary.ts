import { isLoopback } from '../../lib/core/address.js';
import { QuorateError } from '../../lib/core/errors.js';
import { defineLayer } from '../../lib/core/layer.js';
import { option } from '../../lib/core/options.js';
import { ViewHelm } from './helm.js';
import { primaryHeader, TICK_MS, Warden } from './warden.js';

/** A closing member sits out an election for the sake of its removal, but not a lost majority. */
const LEADERLESS_TICKS = 1500 / TICK_MS;

export const primary = defineLayer(
  {
    name: 'PRIMARY',
    summary: "Makes a diskless RAFT's voters follow the view, for groups whose members come and go.",
    options: {
      min_members: option
        .integer({ min: 1 })
        .optional()
        .describe(
          'How many members it takes to found a group. It is 1 on loopback, and must be set beyond it.',
        ),
      max_voters: option.integer({ min: 3, max: 15 }).default(5).describe('Further members are learners.'),
      on_quorum_loss: option
        .choice('wait', 'reset')
        .default('wait')
        .describe('With `reset`, a group that has lost its majority starts again with empty state.'),
      reset_after: option
        .duration()
        .default(10_000)
        .describe(
          "How long the majority must be gone before a reset. Keep it at least REPLICA's session_timeout, so that no lock is still held.",
        ),
    },
    header: primaryHeader,
    requires: ['transport', 'discovery', 'membership', 'consensus'],
    provides: ['primary'],
    everywhere: true,
  },
  (stack, options) => {
    const consensus = stack.service('consensus');
    const steering = consensus.steer(new ViewHelm(stack, options.max_voters, () => warden.whyUnfounded()));
    const warden = new Warden(stack, steering, {
      minMembers: options.min_members ?? 1,
      maxVoters: options.max_voters,
      resets: options.on_quorum_loss === 'reset',
      resetAfterMs: options.reset_after,
    });

    return {
      services: { primary: {} },
      start() {
        if (options.min_members === undefined && !isLoopback(stack.service('transport').boundIp)) {
          throw new QuorateError(
            'BAD_OPTION',
            'Beyond loopback, set min_members: how many members must be together to found the group. With more than half of those that you start, two groups cannot form.',
          );
        }
        stack.every(TICK_MS, () => warden.tick());
      },
      view: () => warden.view(),
      notice: (notice) => notice.type === 'found' && warden.onFound(notice.member),
      up({ sender }, header) {
        const holding = steering.holding();
        if (header.type === 'holding') return warden.onHolding(sender, header.round, header.holding);
        if (!holding) return;
        if (header.type === 'census')
          return stack.send(sender, 'urgent', { type: 'holding', round: header.round, holding });
        if (header.viewId !== stack.view?.id || header.disk !== holding.disk) return;
        if (header.type === 'discard') {
          stack.log.warn(
            {},
            'The group has lost its majority, or has been replaced. This member drops its state.',
          );
          steering.discard();
        } else if (holding.term <= header.term && !holding.hasLeader && holding.seats.length === 0)
          steering.found(header.seats, header);
      },
      // Gone without this, it would still count towards the size of a majority.
      leave(done) {
        steering.announceLeaving();
        const { leader, voters } = consensus.status();
        if (leader === undefined && !voters.includes(stack.name)) return done();
        let leaderlessTicks = 0;
        const finish = (): void => {
          errand.cancel();
          timer.cancel();
          stack.env.clock.atTurnEnd(done);
        };
        const errand = consensus.wish({ kind: 'remove', name: stack.name }, finish);
        const timer = stack.every(TICK_MS, () => {
          leaderlessTicks = consensus.status().leader === undefined ? leaderlessTicks + 1 : 0;
          if (leaderlessTicks > LEADERLESS_TICKS || stack.view?.members.length === 1) finish();
        });
      },
    };
  },
);
