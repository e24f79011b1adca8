import { formatAddress } from '../../lib/core/address.js';
import { QuorateError } from '../../lib/core/errors.js';
import { defineLayer } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import type { Notice, ViewSummary } from '../../lib/core/notice.js';
import { option } from '../../lib/core/options.js';
import { Queue } from '../../lib/util/queue.js';
import { roundTripMs } from '../../lib/core/services/round-trip.js';
import { Coordinator } from './coordinator.js';
import { Flush } from './flush.js';
import { gmsHeader, viewIdOf, viewRefOf, type Header } from './header.js';
import { JoinRequests } from './join-requests.js';
import { Joiner } from './joiner.js';
import { LiveMembers } from './live-members.js';
import { Merger } from './merger.js';
import { Participant } from './participant.js';
import { RoundTrip, TICK_MS } from './timing.js';

const nameInUse = ({ name, address }: Member): QuorateError =>
  new QuorateError(
    'NAME_IN_USE',
    `The member at ${formatAddress(address)} is already named "${name}", and is alive. Stop it, or give this one another name.`,
  );

export const gms = defineLayer(
  {
    name: 'GMS',
    summary:
      'Group membership. It installs a new view when members join, leave, crash or merge. Members that move to the next view together first deliver the same multicasts.',
    options: {
      join_timeout: option
        .duration()
        .default(500)
        .describe(
          'How long a starting member waits for addresses that do not answer, before it starts a group of its own.',
        ),
      leave_timeout: option
        .duration()
        .default(3000)
        .describe('How long a closing member waits for the group to confirm that it has left.'),
      flush_timeout: option
        .duration({ min: 100 })
        .default(4000)
        .describe('A member that delays a view change for this long is left out of the new view.'),
      max_bundling_time: option
        .duration({ min: 0 })
        .default(20)
        .describe('How long the coordinator collects joins and leaves, so that they share one view change.'),
    },
    header: gmsHeader,
    requires: ['discovery', 'multicast', 'unicast'],
    provides: ['membership'],
  },
  (stack, options) => {
    const { clock } = stack.env;
    const startTicks = stack.whileBusy(TICK_MS, tick);
    const roundTrip = new RoundTrip(stack);
    const liveMembers = new LiveMembers();
    const joinRequests = new JoinRequests(stack, clock, roundTrip, liveMembers);
    const merger = new Merger(stack, clock, roundTrip);
    const participant = new Participant(
      stack,
      roundTrip,
      liveMembers,
      stack.service('multicast'),
      stack.serviceIfAny('verification'),
      startTicks,
      finishLeaving,
    );
    const coordinator = new Coordinator(
      stack,
      clock,
      roundTrip,
      options.max_bundling_time,
      liveMembers,
      joinRequests,
      participant,
      (attempt, subgroups, leavers) => {
        const flush = new Flush(stack, roundTrip, options.flush_timeout, attempt, subgroups, leavers);
        startTicks();
        return flush;
      },
    );
    const joiner = new Joiner(
      stack,
      clock,
      roundTrip,
      options.join_timeout,
      stack.service('discovery'),
      participant,
    );
    const reviewSoon = stack.oncePerTurn(() => coordinator.review());
    /** Multicasts from above that wait for the next view. `hasRoom` keeps them few. */
    const held = new Queue<Message>();
    let drained: (() => void) | undefined;
    let left: (() => void) | undefined;

    const isPaused = (): boolean => !stack.view || participant.isFrozen;

    function tick(): boolean {
      askToLeave();
      const busy = [
        liveMembers.tick(),
        participant.tick(),
        coordinator.tick(),
        joiner.tick(),
        left !== undefined,
      ];
      coordinator.review();
      return busy.includes(true);
    }

    function askToLeave(): void {
      const acting = liveMembers.actingCoordinator;
      // Multicasts that are held belong to the next view, so we must still be in that one.
      if (left && acting && held.length === 0) stack.send(acting, 'urgent', { type: 'leave' });
    }

    function finishLeaving(): void {
      const done = left;
      left = undefined;
      // At the turn's end, so that a leader's commit has gone out.
      if (done) clock.atTurnEnd(done);
    }

    function suspect(id: string): void {
      if (id === stack.self.id) return;
      // A suspicion is repeated only after a refused dial and a verification, which take about three round trips.
      liveMembers.suspect(id, 3 * roundTrip.ticks);
      participant.retryEarlyPrepare();
      startTicks();
    }

    /**
     * A member is in this view. If that is later than ours, either it is the one that we are ready to install, or it
     * was made without us.
     */
    function onSeenInView(member: Member, viewId: string, viewNumber: number): void {
      participant.onViewSeen(viewId);
      const { view } = stack;
      if (view && viewId !== view.id && viewNumber >= view.number && member.id !== stack.self.id)
        liveMembers.exclude(member);
    }

    function onOtherGroup(theirs: ViewSummary): void {
      if (stack.view && coordinator.canMerge && !liveMembers.has(theirs.coordinator))
        merger.onOtherGroup(stack.view, theirs);
    }

    function onJoin(from: Member, request: Header<'join'>): void {
      if (coordinator.isActing && !merger.isJoining && !liveMembers.has(from))
        joinRequests.onJoin(from, request);
    }

    function acceptInvite(from: Member): void {
      if (!stack.view) joiner.onInvite(from);
      else if (coordinator.canMerge && merger.onInvite(stack.view, from)) joinRequests.clear();
    }

    function onFoundGroup(viewSummary: ViewSummary): void {
      const acting = liveMembers.actingCoordinator;
      if (acting && acting.id !== stack.self.id)
        stack.send(acting, 'urgent', { type: 'otherGroup', viewSummary });
      else onOtherGroup(viewSummary);
    }

    function onInvite(from: Member, { layers, askedAt }: Header<'invite'>): void {
      // The group pauses for the two round trips of a flush. Over too slow a link, the flush would fail again and
      // again.
      if (clock.now() - askedAt > options.flush_timeout / 2 + 1.5 * roundTripMs(stack, from))
        return stack.drop(
          `an invitation from ${from.name} that took too long for a view change to finish in time`,
        );
      const [ours, theirs] = [stack.commonLayers.join(', '), layers.join(', ')];
      if (theirs === ours) return acceptInvite(from);
      const message = `The group of ${from.name} runs [${theirs}], and this member [${ours}]. Give all members the same stack, or the two kinds different cluster names.`;
      if (stack.view) stack.drop(`a merge. ${message}`);
      else stack.fail(new QuorateError('BAD_STACK', message));
    }

    function onNameTaken(holder: Member): void {
      const claim = { isKept: false };
      if (stack.view) stack.notify({ type: 'name-taken', holder, keep: () => (claim.isKept = true) });
      if (claim.isKept)
        stack.drop(
          `a merge with a group that has another "${holder.name}", at ${formatAddress(holder.address)}`,
        );
      else stack.fail(nameInUse(holder));
    }

    function onMessage(from: Member, header: Header): void {
      switch (header.type) {
        case 'mergeRequest':
          onSeenInView(from, header.viewSummary.viewId, header.viewSummary.viewNumber);
          return onOtherGroup(header.viewSummary);
        case 'otherGroup':
          return liveMembers.has(from) ? onOtherGroup(header.viewSummary) : undefined;
        case 'join':
          onSeenInView(from, header.viewId, header.viewNumber);
          return onJoin(from, header);
        case 'invite':
          return onInvite(from, header);
        case 'nameCheck':
          return stack.send(from, 'urgent', { type: 'nameCheckReply' });
        case 'nameCheckReply':
          return joinRequests.onNameCheckReply(from);
        case 'nameTaken':
          return header.holder.name === stack.name ? onNameTaken(header.holder) : undefined;
        case 'leave':
          return coordinator.onLeave(from);
        case 'stuck':
          return coordinator.onStuck(header);
        case 'suspect':
          return header.viewId === stack.view?.id ? suspect(header.memberId) : undefined;
        case 'prepare':
          return participant.onPrepare(from, header, coordinator.isLeading);
        case 'report':
          return coordinator.onReport(from, header);
        case 'decline':
          onSeenInView(from, header.viewId, header.viewNumber);
          return coordinator.onDecline(from, header);
        case 'cut':
          return participant.onCut(from, header);
        case 'progress':
          return coordinator.onProgress(from, header);
        case 'commit':
          return participant.onViewSeen(viewIdOf(from, header.attempt));
      }
    }

    function onNotice(notice: Notice): void {
      switch (notice.type) {
        case 'suspect':
          return suspect(notice.member.id);
        case 'obstructing':
          // Tell all members: they may see nothing wrong themselves, and any of them may be the next coordinator.
          stack.log.warn(
            {},
            `${notice.member.name} has blocked the send window for too long, and will be excluded.`,
          );
          stack.send(undefined, 'urgent', {
            type: 'suspect',
            viewId: viewRefOf(stack.view).viewId,
            memberId: notice.member.id,
          });
          return suspect(notice.member.id);
        case 'elsewhere':
          return onSeenInView(notice.member, notice.viewId, notice.viewNumber);
        case 'disconnected':
          return coordinator.onDisconnected(notice.member);
        case 'found':
          if (notice.viewSummary)
            onSeenInView(notice.member, notice.viewSummary.viewId, notice.viewSummary.viewNumber);
          if (!stack.view) joiner.onFound(notice.member, notice.viewSummary);
          else if (notice.viewSummary && !liveMembers.has(notice.member)) onFoundGroup(notice.viewSummary);
      }
    }

    return {
      services: { membership: {} },
      start() {
        startTicks();
        joiner.start();
      },
      hasRoom: (to) => to !== undefined || !isPaused(),
      down(message) {
        if (!message.to && message.lane === 'group' && isPaused()) held.push(message);
        else stack.down(message);
      },
      up({ sender }, header) {
        onMessage(sender, header);
        reviewSoon();
      },
      notice(notice) {
        if (notice.type === 'room' || notice.type === 'link-reset') return;
        onNotice(notice);
        reviewSoon();
      },
      view(view) {
        stack.log.info({ view: view.id, members: view.members.map(({ name }) => name) }, 'New view');
        liveMembers.view(view);
        participant.view();
        coordinator.view();
        merger.view();
        joinRequests.view();
        for (const message of held.takeAll()) stack.down(message);
        if (drained) clock.atTurnEnd(drained);
        drained = undefined;
        askToLeave();
        reviewSoon();
      },
      drain(done) {
        if (held.length > 0) drained = done;
        else done();
      },
      leave(done) {
        if (!stack.view) return done();
        left = done;
        clock.after(options.leave_timeout + 3 * roundTrip.ms, finishLeaving);
        startTicks();
        askToLeave();
      },
    };
  },
);
