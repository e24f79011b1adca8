import { defineLayer } from '../../lib/core/layer.js';
import { option } from '../../lib/core/options.js';
import type { Replication, ReplicationHost } from '../../lib/core/replication.js';
import { Client } from './client.js';
import { proposalOf } from './entries.js';
import { Executor } from './executor.js';
import { LeaderDuties } from './leader-duties.js';
import { LeaderRoute } from './leader-route.js';
import { replicaHeader } from './messages.js';

const TICK_MS = 250;
const KEEPALIVES_PER_TIMEOUT = 8;

/** A close sits out an election for the sake of the calls in flight, but not a lost majority. */
const ELECTION_TICKS = 2000 / TICK_MS;

/** Left free in a batch for its head, so that it travels as one message. */
const HEAD_ROOM_BYTES = 128;

export const replica = defineLayer(
  {
    name: 'REPLICA',
    summary:
      'Hosts the state machines, and makes each call take effect once, in order, through any change of leader.',
    options: {
      session_timeout: option
        .duration({ min: 4 * TICK_MS })
        .default(60_000)
        .describe(
          "The leader ends a member's session after this much silence. Its calls in flight are then in doubt.",
        ),
    },
    header: replicaHeader,
    requires: ['consensus', 'link', 'fragmentation'],
    provides: ['replication'],
  },
  (stack, options) => {
    const consensus = stack.service('consensus');
    const timeoutTicks = Math.ceil(options.session_timeout / TICK_MS);
    const duties = new LeaderDuties(consensus, timeoutTicks);
    const leader = new LeaderRoute(stack, duties, (question, index) => client.onReadIndex(question, index));
    const batchBytes = (): number => stack.service('fragmentation').fragmentBytes - HEAD_ROOM_BYTES;
    const client: Client = new Client(
      stack,
      leader,
      (machine, query) => executor.query(machine, query),
      batchBytes,
    );
    let host: ReplicationHost;
    let executor: Executor;
    let term = 0;
    let ticks = 0;
    let leaderlessTicks = 0;
    let wasReady = false;
    let drained: (() => void) | undefined;

    const isReady = (): boolean =>
      leader.name !== undefined && client.sessionId !== undefined && consensus.status().role !== 'learner';

    function checkDrained(): void {
      const done = drained;
      if (!done || (!client.isIdle && leaderlessTicks < ELECTION_TICKS)) return;
      drained = undefined;
      stack.env.clock.atTurnEnd(done);
    }

    function tick(): void {
      leaderlessTicks = leader.name === undefined ? leaderlessTicks + 1 : 0;
      client.tick();
      duties.tick(executor.state.sessions);
      if (++ticks % Math.ceil(timeoutTicks / KEEPALIVES_PER_TIMEOUT) === 0) leader.keepAlive(client.nonce);
      checkDrained();
    }

    consensus.attach({
      apply: (run) => executor.apply(run),
      snapshot: () => executor.snapshot(),
      restore: () => executor.restore(),
      reached(index) {
        client.reached(index);
        duties.drainBacklog();
        checkDrained();
        if (wasReady && client.sessionId !== undefined) return;
        wasReady = isReady();
        host.statusChanged();
      },
      leaderChanged() {
        const status = consensus.status();
        if (status.leader !== leader.name || status.term !== term) client.resend();
        leader.name = status.leader;
        term = status.term;
        duties.leaderChanged(status.leader === stack.name);
        wasReady = isReady();
        host.statusChanged();
      },
    });

    const replication: Replication = {
      attach(attached) {
        host = attached;
        executor = new Executor(host, client);
      },
      call: (call) => client.call(call),
      local: (machine) => executor.state.machines.forReading(machine),
      isReady,
      abandon: () => client.abandon(),
    };

    return {
      services: { replication },
      start: () => void stack.every(TICK_MS, tick),
      up({ sender, payload }, header) {
        switch (header.type) {
          case 'forward':
            if (!duties.propose({ data: payload, count: header.count })) stack.drop('a malformed proposal');
            return;
          case 'read':
            return consensus.confirmRead((index) =>
              stack.send(sender, 'link', { type: 'readIndex', id: header.id, index }),
            );
          case 'readIndex':
            client.onReadIndex(header.id, header.index);
            return checkDrained();
          case 'keepalive':
            return duties.heardFrom(header.nonce);
        }
      },
      notice(notice) {
        if (notice.type === 'link-reset' && notice.name === leader.name) client.resend();
        else if (notice.type === 'room' && !client.isIdle) client.pumpSoon();
      },
      drain(done) {
        drained = done;
        checkDrained();
      },
      leave(done) {
        // If this is lost, the session ends by its timeout.
        if (client.sessionId !== undefined)
          leader.propose(proposalOf({ type: 'end', session: client.sessionId }));
        client.retire();
        done();
      },
    };
  },
);
