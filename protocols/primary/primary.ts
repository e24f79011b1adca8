import { isLoopback } from '../../lib/core/address.js';
import { QuorateError } from '../../lib/core/errors.js';
import { defineLayer } from '../../lib/core/layer.js';
import { option } from '../../lib/core/options.js';
import type { LogSummary } from '../../lib/core/services/consensus.js';
import { ownerOf } from '../../lib/core/incarnation.js';
import type { Member } from '../../lib/core/member.js';
import type { VariantOf } from '../../lib/core/schema.js';
import { comparePositions } from '../../lib/storage/position.js';
import { Deaths } from './deaths.js';
import { Departure } from './departure.js';
import { ViewVoterPolicy } from './helm.js';
import { primaryHeader, type PrimaryHeader } from './messages.js';
import { TICK_MS, BootstrapCoordinator } from './warden.js';

/** How often a voter that is out of the view is looked for. */
const PROBE_TICKS = 500 / TICK_MS;
/** A shorter stall leaves a member in the view. After a longer one, it reads old news of its leader for as long. */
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
      max_voters: option.integer({ min: 3, max: 15 }).default(5).describe('Further members are learners.'),
      on_quorum_loss: option
        .choice('recover', 'wait', 'reset')
        .default('recover')
        .describe(
          'What a group does that has lost its majority. It can `recover` once those voters are certainly dead, `wait` for forceQuorum, or `reset` to an empty state.',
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
      died: () => steering.reconsider(),
      proved(disk) {
        for (const peer of stack.service('link').peers())
          stack.send(peer, 'urgent', { type: 'dead', disks: [disk] });
      },
    });
    const steering = consensus.steer(
      new ViewVoterPolicy(stack, deaths, {
        maxVoters: options.max_voters,
        recovers: options.on_quorum_loss === 'recover',
        holding: (): LogSummary | undefined => steering.holding(),
        whyUnfounded: (): string => warden.whyUnfounded(),
      }),
    );
    const warden = new BootstrapCoordinator(stack, steering, deaths, {
      minMembers: options.min_members ?? 1,
      maxVoters: options.max_voters,
      onQuorumLoss: options.on_quorum_loss,
      resetAfterMs: options.reset_after,
    });
    const departure = new Departure(stack, consensus, steering, deaths);
    let answered = { coordinator: '', round: 0 };
    let ticks = 0;
    let tickedAt = 0;
    let wokeAt: number | undefined;

    const disksOf = (holding: LogSummary | undefined): string[] =>
      holding?.seats.map(({ disk }) => disk) ?? [];

    function investigateVoters(isDoubted: (id: string) => boolean): void {
      deaths.investigate(disksOf(steering.holding()).filter((disk) => isDoubted(ownerOf(disk)?.id ?? '')));
    }

    const isOutOfView = (id: string): boolean => !stack.view?.members.some((member) => member.id === id);

    function tick(): void {
      const holding = steering.holding();
      if (clock.now() - tickedAt > SLEEP_MS) wokeAt = clock.now();
      else if (holding?.hasLeader && clock.now() - (wokeAt ?? 0) > SLEEP_MS) wokeAt = undefined;
      tickedAt = clock.now();
      deaths.tick(disksOf(holding));
      if (++ticks % PROBE_TICKS === 0) investigateVoters(isOutOfView);
      if (!holding?.hasLeader) warden.hurry();
      warden.tick();
      departure.tick();
    }

    function answer(coordinator: Member, { round, dead, missing }: VariantOf<PrimaryHeader, 'census'>): void {
      deaths.add(dead);
      deaths.investigate(missing);
      const holding = steering.holding();
      if (!holding || (coordinator.id === answered.coordinator && round < answered.round)) return;
      answered = { coordinator: coordinator.id, round };
      stack.send(coordinator, 'urgent', {
        type: 'holding',
        round,
        holding,
        hasSlept: wokeAt !== undefined || clock.now() - tickedAt > SLEEP_MS,
        dead: [...new Set([...missing, ...disksOf(holding)])].filter(deaths.isDead),
      });
    }

    function obey(coordinator: Member, order: VariantOf<PrimaryHeader, 'found' | 'discard'>): void {
      const holding = steering.holding();
      const isCurrent = coordinator.id === answered.coordinator && order.round === answered.round;
      if (!isCurrent || order.viewId !== stack.view?.id || order.disk !== holding?.disk) return;
      if (order.type === 'discard') {
        stack.log.warn(
          {},
          'The group has lost its majority, or has been replaced. This member drops its state.',
        );
        steering.discard();
      } else if (
        holding.term <= order.term &&
        !holding.hasLeader &&
        comparePositions(holding.last, order.last) === 0
      )
        steering.found(order.seats, order);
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
        warden.view();
      },
      notice(notice) {
        if (notice.type === 'found') warden.onFound(notice.member);
        else if (notice.type === 'disconnected') investigateVoters((id) => id === notice.member.id);
      },
      up({ sender }, header) {
        switch (header.type) {
          case 'census':
            return answer(sender, header);
          case 'holding':
            deaths.add(header.dead);
            return warden.onAnswer(header.round, { member: sender, ...header });
          case 'dead':
            return deaths.add(header.disks);
          case 'closing':
            return deaths.onClosing(sender.id, header.withinMs);
          default:
            return obey(sender, header);
        }
      },
      closing: (withinMs) => departure.announce(withinMs),
      leave: (done) => departure.leave(done),
    };
  },
);
