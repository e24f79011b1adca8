import { defineLayer } from '../../lib/core/layer.js';
import { unicastHeader, type UnicastContext } from './conversation.js';
import { GroupLane } from './group-lane.js';
import { LinkLane } from './link-lane.js';
import { fitted, windowOptions, type WindowOptions } from './options.js';

export const unicast = defineLayer(
  {
    name: 'UNICAST',
    summary:
      'Delivers messages to one member once and in order: within the view, and to a name for consensus.',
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
    const context: UnicastContext = {
      stack,
      startTicks,
      get options() {
        return (sized ??= fitted(options, stack.service('transport'), 2));
      },
    };
    const group = new GroupLane(context);
    const link = new LinkLane(context, stack.service('discovery'));

    return {
      services: { unicast: {}, link },
      view(view) {
        group.view(view);
        link.meet(view.members);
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
