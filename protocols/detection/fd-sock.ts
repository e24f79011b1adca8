import { defineLayer } from '../../lib/core/layer.js';
import { includesMember } from '../../lib/core/member.js';
import { SUSPICION_REPEAT_MS } from '../../lib/core/notice.js';

export const fdSock = defineLayer(
  {
    name: 'FD_SOCK',
    summary: 'Suspects a member whose connection closes. This finds a process that has died at once.',
    requires: ['transport'],
  },
  (stack) => {
    const transport = stack.service('transport');

    // A dead member refuses each new connection, and each refusal repeats the suspicion.
    function watchAll(): void {
      for (const member of stack.view?.members ?? [])
        if (member.id !== stack.self.id) transport.watch(member);
    }

    return {
      start: () => void stack.every(SUSPICION_REPEAT_MS, watchAll),
      view: watchAll,
      notice(notice) {
        if (notice.type === 'disconnected' && includesMember(stack.view?.members ?? [], notice.member)) {
          stack.notify({ type: 'suspect', member: notice.member });
        }
      },
    };
  },
);
