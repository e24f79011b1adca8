import { isLoopback } from '../../lib/core/address.js';
import { QuorateError } from '../../lib/core/errors.js';
import { defineLayer } from '../../lib/core/layer.js';
import { option } from '../../lib/core/options.js';
import type { ConsensusControl } from '../../lib/core/services/consensus.js';
import { ownerOf } from '../../lib/core/incarnation.js';
import type { Member } from '../../lib/core/member.js';
import type { VariantOf } from '../../lib/core/schema.js';
import { comparePositions } from '../../lib/storage/position.js';
import { Deaths } from './deaths.js';
import { Departure } from './departure.js';
import { directoryPolicy } from './directory-policy.js';
import { ViewVoterPolicy } from './voter-policy.js';
import { primaryHeader, type PrimaryHeader } from './messages.js';
import { BootstrapCoordinator } from './bootstrap-coordinator.js';
import { Poller, TICK_MS } from './poller.js';

/** How often to probe whether a voter that is out of the view has died. */
const PROBE_TICKS = 500 / TICK_MS;
/**
 * A stall longer than this may have excluded the member from the view. For the same time after
 * waking, the member does not trust that it has a leader, because it may be reading old messages.
 */
const SLEEP_MS = 3000;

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
      max_voters: option
        .integer({ min: 3, max: 15 })
        .default(5)
        .describe(
          'How many members may vote. Any further members are learners: they hold the state, but do not vote.',
        ),
      on_quorum_loss: option
        .choice('recover', 'wait', 'reset')
        .default('recover')
        .describe(
          'What the group does when it has lost its majority. With `recover` it goes on once the missing voters are certainly dead. With `wait` it waits for them, or for `forceQuorum`. With `reset` it starts again, empty.',
        ),
      reset_after: option
        .duration()
        .default(10_000)
        .describe(
          "How long the majority must be gone before a reset, or a recovery across hosts. Keep it at least REPLICA's session_timeout, so that no lock is still held.",
        ),
    },
    header: primaryHeader,
    requires: ['transport', 'discovery', 'link', 'membership', 'consensus'],
    provides: ['primary'],
    everywhere: true,
  },
  (stack, options) => {
    const { clock } = stack.env;
    const consensus = stack.service('consensus');
    const deaths = new Deaths(clock, stack.service('transport').deathProbe, {
      died: () => control.reviewCommitAndVoters(),
      proved(disk) {
        for (const peer of stack.service('link').peers())
          stack.send(peer, 'urgent', { type: 'dead', disks: [disk] });
      },
    });
    const hasDirectory = consensus.sharedDirectory !== undefined;
    const policy = new ViewVoterPolicy(stack, deaths, {
      maxVoters: options.max_voters,
      recovers: options.on_quorum_loss === 'recover',
      control: () => control,
      whyUnfounded: (): string => coordinator.whyUnfounded(),
    });
    const control: ConsensusControl = consensus.manageVoters(hasDirectory ? directoryPolicy(policy) : policy);
    const coordinator = new BootstrapCoordinator(stack, control, deaths, {
      minMembers: options.min_members ?? 1,
      maxVoters: options.max_voters,
      onQuorumLoss: options.on_quorum_loss,
      resetAfterMs: options.reset_after,
      hasDirectory,
    });
    const poller = new Poller(stack, deaths, coordinator);
    // The holder of a directory has no vote to give up. It closes, and that frees the lock.
    const departure = hasDirectory ? undefined : new Departure(stack, consensus, control, deaths);
    let answered = { coordinator: '', round: 0 };
    let ticks = 0;
    let tickedAt = 0;
    let wokeAt: number | undefined;

    const disksOf = (voters: readonly { disk: string }[]): string[] => voters.map(({ disk }) => disk);

    function investigateVoters(isDoubted: (id: string) => boolean): void {
      deaths.investigate(disksOf(control.voters()).filter((disk) => isDoubted(ownerOf(disk)?.id ?? '')));
    }

    const isOutOfView = (id: string): boolean => !stack.view?.members.some((member) => member.id === id);

    function tick(): void {
      const hasLeader = control.hasLeader();
      if (clock.now() - tickedAt > SLEEP_MS) wokeAt = clock.now();
      else if (hasLeader && clock.now() - (wokeAt ?? 0) > SLEEP_MS) wokeAt = undefined;
      tickedAt = clock.now();
      deaths.tick(disksOf(control.voters()));
      if (++ticks % PROBE_TICKS === 0) investigateVoters(isOutOfView);
      poller.tick(hasLeader);
      departure?.tick();
    }

    function onPoll(sender: Member, { round, dead, missing }: VariantOf<PrimaryHeader, 'poll'>): void {
      deaths.add(dead);
      deaths.investigate(missing);
      const summary = control.logSummary();
      if (!summary || (sender.id === answered.coordinator && round < answered.round)) return;
      answered = { coordinator: sender.id, round };
      stack.send(sender, 'urgent', {
        type: 'pollReply',
        round,
        summary,
        wasStalled: wokeAt !== undefined || clock.now() - tickedAt > SLEEP_MS,
        dead: [...new Set([...missing, ...disksOf(summary.voters)])].filter(deaths.isDead),
      });
    }

    function onOrder(sender: Member, order: VariantOf<PrimaryHeader, 'found' | 'discard'>): void {
      const summary = control.logSummary();
      const isCurrent = sender.id === answered.coordinator && order.round === answered.round;
      if (!isCurrent || order.viewId !== stack.view?.id || order.disk !== summary?.disk) return;
      if (order.type === 'discard') {
        stack.log.warn(
          {},
          'The group has lost its majority, or has been replaced. This member drops its state.',
        );
        control.discard();
      } else if (
        summary.term <= order.term &&
        !summary.hasLeader &&
        comparePositions(summary.last, order.last) === 0
      )
        control.found(order.voters, order);
    }

    return {
      services: { primary: {} },
      start() {
        if (options.min_members === undefined && !isLoopback(stack.service('transport').boundIp)) {
          throw new QuorateError(
            'BAD_OPTION',
            'Beyond loopback, set min_members: how many members must be together to found the group. With more than half of those that you start, two groups cannot form.',
          );
        }
        tickedAt = clock.now();
        stack.every(TICK_MS, tick);
      },
      view({ left }) {
        if (left.length > 0) investigateVoters(isOutOfView);
        poller.view();
      },
      notice(notice) {
        if (notice.type === 'found') poller.onFound(notice.member);
        else if (notice.type === 'disconnected') investigateVoters((id) => id === notice.member.id);
      },
      up({ sender }, header) {
        switch (header.type) {
          case 'poll':
            return onPoll(sender, header);
          case 'pollReply':
            deaths.add(header.dead);
            return poller.onReply(header.round, { member: sender, ...header });
          case 'dead':
            return deaths.add(header.disks);
          case 'closing':
            return deaths.onClosing(sender.id, header.withinMs);
          default:
            return onOrder(sender, header);
        }
      },
      closing: (withinMs) => departure?.announce(withinMs),
      leave: (done) => (departure ? departure.leave(done) : done()),
    };
  },
);
