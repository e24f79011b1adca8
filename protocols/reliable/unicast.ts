import { defineLayer } from '../../lib/core/layer.js';
import { PeerStreams, unicastHeader } from './peer-streams.js';
import { GroupLane } from './group-lane.js';
import { LinkLane } from './link-lane.js';
import { fitToBuffer, windowOptions, type WindowOptions } from './windows/options.js';

export const unicast = defineLayer(
  {
    name: 'UNICAST',
    summary:
      'Reliable unicast. Messages to one member arrive once, in the order sent. It also provides the links that RAFT and ZAB use, which do not depend on views.',
    options: windowOptions,
    header: unicastHeader,
    requires: ['transport', 'discovery'],
    provides: ['unicast', 'link'],
  },
  (stack, options) => {
    const startTicks = stack.whileBusy(options.xmit_interval, () =>
      [group.tick(), link.tick()].includes(true),
    );
    let sized: WindowOptions | undefined;
    // Not before the first stream, because the size of the transport's buffer is known only from `start` on.
    const sizedOptions = (): WindowOptions => (sized ??= fitToBuffer(options, stack.service('transport'), 2));
    const group = new GroupLane(
      stack,
      options,
      startTicks,
      (peer, viewNumber) =>
        new PeerStreams(stack, sizedOptions(), startTicks, peer, 'group', {
          outgoing: viewNumber,
          incoming: viewNumber,
        }),
    );
    const link = new LinkLane(
      stack,
      options.xmit_interval,
      stack.service('discovery'),
      (peer, outgoing) =>
        new PeerStreams(stack, sizedOptions(), startTicks, peer, 'link', { outgoing, incoming: 0 }),
    );

    return {
      services: { unicast: {}, link },
      view(view) {
        group.view(view);
        link.addMembers(view.members);
      },
      hasRoom: (to) => !to || group.hasRoom(to),
      drain: (done) => group.drain(done),
      down(message) {
        const { to, lane } = message;
        if (!to || lane === 'urgent') stack.down(message);
        else (lane === 'link' ? link : group).send(to, message);
      },
      up(message, header) {
        if (header.type === 'reset') link.receive(message, header);
        else if (header.type === 'ack' ? header.link : message.lane === 'link') link.receive(message, header);
        else group.receive(message, header);
      },
      notice(notice) {
        if (notice.type === 'found') link.accepts(notice.member);
        else if (notice.type === 'disconnected') link.forget(notice.member);
      },
    };
  },
);
