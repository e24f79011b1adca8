import { QuorateError } from '../../lib/core/errors.js';
import { defineLayer } from '../../lib/core/layer.js';
import { limits } from '../../lib/core/limits.js';
import { includesMember, type Member } from '../../lib/core/member.js';
import { option } from '../../lib/core/options.js';
import { PushBack } from '../../lib/core/push-back.js';
import type { StateHost } from '../../lib/core/state.js';
import { Fetch } from './fetch.js';
import { Gate } from './gate.js';
import { stateHeader, type Header } from './header.js';
import { Provision } from './provision.js';

const MAX_HELD_BYTES = 2 * limits.waitingBytes;

type Done = (outcome: boolean | QuorateError) => void;

export const stateTransfer = defineLayer(
  {
    name: 'STATE_TRANSFER',
    summary: "Streams the application's state to a joiner, consistent with the multicasts around it.",
    options: {
      window_size: option
        .size({ min: 1000, max: 2 ** 30 })
        .default(4_000_000)
        .describe('How far the provider may be ahead of the member that takes the state in.'),
      timeout: option
        .duration({ min: 10 })
        .default(30_000)
        .describe('A transfer that stands still for this long fails.'),
    },
    header: stateHeader,
    requires: ['membership', 'fragmentation'],
    provides: ['state'],
  },
  (stack, options) => {
    const gate = new Gate(stack);
    const pushBack = new PushBack(stack.env.clock);
    let host: StateHost | undefined;
    // At most one of the two runs at a time, and the gate is shut while it does.
    let fetch: Fetch | undefined;
    let provision: Provision | undefined;
    let lastId = 0;
    let fetchers: Done[] = [];
    /** By member, in the order of their arrival. */
    const requests = new Map<string, { readonly from: Member } & Header<'request'>>();

    function beginFetch(host: StateHost, done: Done): void {
      gate.shut();
      fetch = new Fetch(
        stack,
        host,
        gate.position,
        () => ++lastId,
        (outcome) => {
          fetch = undefined;
          const failed = outcome instanceof QuorateError;
          done(failed ? outcome : outcome !== undefined);
          gate.open(failed ? undefined : outcome);
          proceedSoon();
        },
      );
      fetch.ask();
    }

    function beginProvision(host: StateHost, to: Member, id: number): void {
      gate.shut();
      stack.send(to, 'group', { type: 'start', id, position: gate.position });
      provision = new Provision(stack, to, id, options, () => {
        provision = undefined;
        gate.open();
        proceedSoon();
      });
      host.provide(provision);
    }

    const proceedSoon = stack.oncePerTurn(() => {
      if (!host || gate.isShut) return;
      const waiting = fetchers;
      fetchers = [];
      if (waiting.length > 0) return beginFetch(host, (outcome) => waiting.forEach((done) => done(outcome)));
      const request = [...requests.values()].find(({ position }) => gate.hasReached(position));
      if (!request) return;
      requests.delete(request.from.id);
      beginProvision(host, request.from, request.id);
    });

    function checkHeldBytes(): void {
      if (gate.heldBytes <= MAX_HELD_BYTES) return;
      const problem = `over ${MAX_HELD_BYTES} bytes of messages arrived while it was under way`;
      fetch?.fail(problem);
      provision?.end(problem);
    }

    return {
      services: {
        state: {
          attach: (attached) => void (host = attached),
          fetch(done) {
            fetchers.push(done);
            proceedSoon();
          },
        },
      },
      isBackedUp: (multicasts) => multicasts && pushBack.appliesAt(gate.heldBytes),
      view(view) {
        const isFirst = includesMember(view.joined, stack.self);
        if (isFirst && host) gate.shut();
        // Ending a transfer opens the gate, and what it lets out must come after this view has its place.
        const wasShut = gate.isShut;
        gate.view(view);
        for (const { from } of requests.values())
          if (!includesMember(view.together, from)) requests.delete(from.id);
        if (provision && !includesMember(view.together, provision.to)) provision.cancel();
        fetch?.view(view);
        if (isFirst && host)
          beginFetch(host, (outcome) => outcome instanceof QuorateError && stack.fail(outcome));
        if (requests.size > 0) proceedSoon();
        return wasShut ? 'held' : undefined;
      },
      down: (message) => stack.down(message, message.lane === 'group' ? { type: 'data' } : undefined),
      up(message, header) {
        const { sender } = message;
        const current =
          provision?.to.id === sender.id && 'id' in header && provision.id === header.id
            ? provision
            : undefined;
        switch (header.type) {
          case 'data':
            gate.message(message);
            if (requests.size > 0) proceedSoon();
            return checkHeldBytes();
          case 'request':
            if (!host) return stack.send(sender, 'group', { type: 'none', id: header.id });
            requests.set(sender.id, { ...header, from: sender });
            return proceedSoon();
          case 'credit':
            return current?.credit(header.bytes);
          case 'cancel':
            if (requests.get(sender.id)?.id === header.id) requests.delete(sender.id);
            return current?.cancel();
          default:
            return fetch?.receive(header, message.payload);
        }
      },
    };
  },
);
