import { QuorateError } from '../../lib/core/errors.js';
import { defineLayer } from '../../lib/core/layer.js';
import { limits } from '../../lib/core/limits.js';
import { includesMember } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import { option } from '../../lib/core/options.js';
import type { StateHost } from '../../lib/core/services/state-transfer.js';
import { StateRequester } from './requester.js';
import { Barrier } from './barrier.js';
import { stateHeader } from './header.js';
import { StateProvider } from './provider.js';

const MAX_HELD_BYTES = 2 * limits.waitingBytes;

type Done = (outcome: boolean | QuorateError) => void;

export const stateTransfer = defineLayer(
  {
    name: 'STATE_TRANSFER',
    summary:
      "Copies the application's state to a joining member. Each multicast is either part of that state or delivered after it.",
    options: {
      window_size: option
        .size({ min: 1000, max: 2 ** 30 })
        .default(4_000_000)
        .describe('How many bytes of state may be sent that the receiving member has not yet consumed.'),
      timeout: option
        .duration({ min: 10 })
        .default(30_000)
        .describe('A transfer that makes no progress for this long fails.'),
    },
    header: stateHeader,
    everywhere: true,
    requires: ['membership', 'fragmentation'],
    provides: ['state'],
  },
  (stack, options) => {
    const barrier = new Barrier(stack);
    const proceedSoon = stack.oncePerTurn(proceed);
    // This member never fetches and provides at once. The barrier is closed while it does either.
    const provider = new StateProvider(stack, barrier, options, proceedSoon);
    let fetch: StateRequester | undefined;
    let host: StateHost | undefined;
    let lastId = 0;
    let fetchCallbacks: Done[] = [];
    let drained: (() => void) | undefined;

    function beginFetch(host: StateHost, isFirst: boolean): void {
      const waiting = fetchCallbacks;
      fetchCallbacks = [];
      barrier.close();
      const begun: StateRequester = new StateRequester(
        stack,
        host,
        barrier,
        options.timeout,
        () => ++lastId,
        (outcome) => {
          fetch = undefined;
          const failed = outcome instanceof QuorateError;
          for (const done of waiting) done(failed ? outcome : outcome !== undefined);
          // With no state, or half of one, the member must neither go on nor hand that to others.
          if (failed && (isFirst || begun.isReplacing)) return stack.fail(outcome);
          barrier.open(failed ? undefined : outcome);
          proceedSoon();
        },
      );
      fetch = begun;
      begun.ask();
    }

    function proceed(): void {
      if (host && !barrier.isClosed) {
        if (fetchCallbacks.length > 0) beginFetch(host, false);
        else provider.serveNext(host);
      }
      const done = provider.isIdle || fetch ? drained : undefined;
      if (done) drained = undefined;
      done?.();
    }

    function onData(message: Message): void {
      barrier.message(message);
      fetch?.checkSoon();
      if (!provider.isIdle) proceedSoon();
      if (barrier.heldBytes <= MAX_HELD_BYTES) return;
      const problem = `over ${MAX_HELD_BYTES} bytes of messages arrived while it was under way`;
      fetch?.fail(problem);
      provider.transfer?.end(problem);
    }

    return {
      services: {
        state: {
          attach: (attached) => void (host = attached),
          fetch(done) {
            fetchCallbacks.push(done);
            proceedSoon();
          },
        },
      },
      isBackedUp: (multicasts) => multicasts && barrier.heldBytes > MAX_HELD_BYTES / 4,
      view(view) {
        const isFirst = includesMember(view.joined, stack.self);
        if (isFirst && host) barrier.close();
        // Ending a transfer opens the barrier, so the barrier must queue this view before the provider and the
        // requester see it.
        const wasClosed = barrier.isClosed;
        barrier.view(view);
        provider.view(view);
        fetch?.view(view);
        fetch?.checkSoon();
        if (isFirst && host) beginFetch(host, true);
        proceedSoon();
        return wasClosed ? 'held' : undefined;
      },
      down: (message) => stack.down(message, message.lane === 'group' ? { type: 'data' } : undefined),
      up(message, header) {
        const { sender } = message;
        switch (header.type) {
          case 'data':
            return onData(message);
          case 'request':
            return host
              ? provider.receive(sender, header)
              : stack.send(sender, 'group', { type: 'none', id: header.id });
          case 'credit':
          case 'cancel':
            return provider.receive(sender, header);
          default:
            return fetch?.receive(header, message.payload);
        }
      },
      // This member may be the only one that has the state.
      drain(done) {
        drained = done;
        proceedSoon();
      },
    };
  },
);
