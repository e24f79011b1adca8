import { formatAddress } from '../../lib/core/address.js';
import { QuorateError } from '../../lib/core/errors.js';
import { defineLayer } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import type { Notice, Standing } from '../../lib/core/notice.js';
import { Queue } from '../../lib/util/queue.js';
import { roundTripMs } from '../../lib/core/services/round-trip.js';
import { GmsContext, gmsHeader, gmsOptions, TICK_MS, viewIdOf, type Header } from './context.js';
import { Coordinator } from './coordinator.js';
import { Joiner } from './joiner.js';
import { Participant } from './participant.js';
import { Roster } from './roster.js';

const nameInUse = ({ name, address }: Member): QuorateError =>
  new QuorateError(
    'NAME_IN_USE',
    `The member at ${formatAddress(address)} is already named "${name}", and is alive. Stop it, or give this one another name.`,
  );

export const gms = defineLayer(
  {
    name: 'GMS',
    summary:
      'Agrees on views as members join, leave, crash and merge, and settles the multicasts of each view.',
    options: gmsOptions,
    header: gmsHeader,
    requires: ['discovery', 'multicast', 'unicast'],
    provides: ['membership'],
  },
  (stack, options) => {
    const gms = new GmsContext(stack, options, stack.whileBusy(TICK_MS, tick));
    const roster = new Roster();
    const participant = new Participant(gms, roster, stack.service('multicast'), finishLeaving);
    const coordinator = new Coordinator(gms, roster, participant);
    const joiner = new Joiner(gms, stack.service('discovery'), participant);
    const reviewSoon = stack.oncePerTurn(() => coordinator.review());
    /** Multicasts from above that wait for the next view. `hasRoom` keeps them few. */
    const held = new Queue<Message>();
    let drained: (() => void) | undefined;
    let left: (() => void) | undefined;

    const isPaused = (): boolean => !stack.view || participant.isFrozen;

    function tick(): boolean {
      askToLeave();
      const busy = [roster.tick(), participant.tick(), coordinator.tick(), joiner.tick(), left !== undefined];
      coordinator.review();
      return busy.includes(true);
    }

    function askToLeave(): void {
      const acting = roster.actingCoordinator;
      // Multicasts that are held belong to the next view, so we must still be in that one.
      if (left && acting && held.length === 0) gms.send(acting, { type: 'leave' });
    }

    function finishLeaving(): void {
      const done = left;
      left = undefined;
      // At the turn's end, so that a leader's commit has gone out.
      if (done) stack.env.clock.atTurnEnd(done);
    }

    function suspect(id: string): void {
      if (id === stack.self.id) return;
      // It is repeated only after a refused dial and a verification.
      roster.suspect(id, 3 * gms.roundTripTicks);
      participant.reconsider();
      gms.startTicks();
    }

    /** A later view than ours either is the one that we are ready for, or was made without us. */
    function sighted(member: Member, viewId: string, viewNumber: number): void {
      participant.heardOf(viewId);
      const { view } = stack;
      if (view && viewId !== view.id && viewNumber >= view.number && !gms.isSelf(member))
        roster.depart(member);
    }

    function onFoundGroup(standing: Standing): void {
      const acting = roster.actingCoordinator;
      if (acting && !gms.isSelf(acting)) gms.send(acting, { type: 'otherGroup', standing });
      else coordinator.onOtherGroup(standing);
    }

    function onInvite(from: Member, { layers, askedAt }: Header<'invite'>): void {
      // The group stands still for the two round trips of a view change. One that failed would be tried again and again.
      if (stack.env.clock.now() - askedAt > options.flush_timeout / 2 + 1.5 * roundTripMs(stack, from))
        return stack.drop(
          `an invitation from ${from.name} that took too long for a view change to finish in time`,
        );
      const [ours, theirs] = [stack.commonLayers.join(', '), layers.join(', ')];
      if (theirs === ours) return stack.view ? coordinator.onInvite(from) : joiner.onInvite(from);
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
        case 'announce':
          sighted(from, header.standing.viewId, header.standing.viewNumber);
          return coordinator.onOtherGroup(header.standing);
        case 'otherGroup':
          return roster.has(from) ? coordinator.onOtherGroup(header.standing) : undefined;
        case 'join':
          sighted(from, header.viewId, header.viewNumber);
          return coordinator.onJoin(from, header);
        case 'invite':
          return onInvite(from, header);
        case 'challenge':
          return gms.send(from, { type: 'defend' });
        case 'defend':
          return coordinator.admissions.onDefend(from);
        case 'nameTaken':
          return header.holder.name === stack.name ? onNameTaken(header.holder) : undefined;
        case 'leave':
          return coordinator.onLeave(from);
        case 'stuck':
          return coordinator.onStuck(header);
        case 'accuse':
          return header.viewId === stack.view?.id ? suspect(header.memberId) : undefined;
        case 'prepare':
          return participant.onPrepare(from, header, coordinator.isLeading);
        case 'report':
          return coordinator.onReport(from, header);
        case 'decline':
          sighted(from, header.viewId, header.viewNumber);
          return coordinator.onDecline(from, header);
        case 'cut':
          return participant.onCut(from, header);
        case 'progress':
          return coordinator.onProgress(from, header);
        case 'commit':
          return participant.heardOf(viewIdOf(from, header.serial));
      }
    }

    function onNotice(notice: Notice): void {
      switch (notice.type) {
        case 'suspect':
          return suspect(notice.member.id);
        case 'obstructing':
          // Others may see nothing wrong, and the next coordinator may be any of them.
          stack.log.warn(
            {},
            `${notice.member.name} has blocked the send window for too long, and will be excluded.`,
          );
          gms.send(undefined, { type: 'accuse', viewId: gms.whereabouts.viewId, memberId: notice.member.id });
          return suspect(notice.member.id);
        case 'elsewhere':
          return sighted(notice.member, notice.viewId, notice.viewNumber);
        case 'disconnected':
          return coordinator.onDisconnected(notice.member);
        case 'found':
          if (notice.standing) sighted(notice.member, notice.standing.viewId, notice.standing.viewNumber);
          if (!stack.view) joiner.onFound(notice.member, notice.standing);
          else if (notice.standing && !roster.has(notice.member)) onFoundGroup(notice.standing);
      }
    }

    return {
      services: { membership: {} },
      start: () => joiner.start(),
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
        roster.view(view);
        participant.view();
        coordinator.view();
        for (const message of held.takeAll()) stack.down(message);
        if (drained) stack.env.clock.atTurnEnd(drained);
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
        stack.env.clock.after(options.leave_timeout + 3 * gms.roundTripMs, finishLeaving);
        gms.startTicks();
        askToLeave();
      },
    };
  },
);
