import { expect } from 'chai';
import { defineLayer, ReplicatedMap } from '../../../lib/index.js';
import {
  carries,
  counterAt,
  describeOnBoth,
  increment,
  joinAsLearner,
  protocol,
  quietCluster,
  snapshotting,
} from '../../support/consensus.js';
import { leaderFirst, rejection, simulated, tracked } from '../../support/sim.js';
import { stackWith, withLayer } from '../../support/stacks.js';

const isForward = (packet) => packet.header('REPLICA')?.type === 'forward';
const upTo = (count) => Array.from({ length: count }, (_, index) => index + 1);
const shortSessions = { REPLICA: { session_timeout: '2s' } };

describeOnBoth('REPLICA sessions', () => {
  it(
    'carries calls through five leader changes, once each and in order',
    simulated(async (sim) => {
      await quietCluster(sim);
      const caller = await joinAsLearner(sim, 'D');
      const results = [];
      for (let kill = 0; kill < 5; kill++) {
        for (let call = 0; call < 50; call++) await sim.sleep(0.1, results.push(counterAt(caller).add(1)));
        const back = await sim.restart(await sim.until(() => caller.status().leader));
        await Promise.all([...results, back.ready()]);
      }
      expect(await Promise.all(results)).to.eql(upTo(250));
    }),
  );

  it(
    "keeps one channel's reads and commands in the order issued",
    simulated(async (sim) => {
      const [, follower] = await quietCluster(sim);
      const counter = counterAt(follower);
      expect(
        await Promise.all([counter.get(), counter.add(1), counter.get(), counter.add(1), counter.get()]),
      ).to.eql([0, 1, 1, 2, 2]);
    }),
  );

  it(
    'puts no copies in the log while the disks are slow',
    simulated(async (sim) => {
      const channels = await quietCluster(sim);
      const index = channels[0].status().commitIndex;
      const releases = channels.map((channel) => sim.disk(channel).holdSyncs());
      const call = counterAt(channels[1]).add(1);
      await sim.sleep(5000);
      for (const release of releases) release();
      await Promise.all([call, sim.sleep(100)]);
      expect(channels[0].status().commitIndex).to.equal(index + 1);
    }),
  );

  for (const catchUp of ['entries', 'a snapshot']) {
    it(
      `gives a deposed leader's caller its result when it catches up by ${catchUp}`,
      simulated(async (sim) => {
        const [old, ...rest] = await quietCluster(sim, snapshotting());
        const deafen = sim.intercept((packet) => packet.to === old.name);
        const call = tracked(counterAt(old).add(1000));
        await sim.sleep(5);
        sim.isolate(old);
        await increment(rest[0], catchUp === 'entries' ? 1 : 100);
        await sim.sleep(catchUp === 'entries' ? 0 : 6000);
        expect(call.settled).to.be.false;
        deafen();
        sim.heal();
        await sim.until(() => call.settled);
        expect(call.value).to.equal(1000);
        expect(sim.logs.some(({ message }) => message.startsWith('Installed'))).to.equal(
          catchUp !== 'entries',
        );
      }),
    );
  }

  it(
    'gives each of two new sessions its own results when one registration is lost with the leader',
    simulated(async (sim) => {
      const [leader, ...old] = await quietCluster(sim, protocol.stack, [...'ABCDE']);
      sim.intercept(
        (packet) => isForward(packet) && packet.from === old[1].name && packet.to === leader.name,
      );
      const [first, second] = await Promise.all(old.slice(0, 2).map((channel) => sim.restart(channel)));
      const calls = Promise.all([counterAt(first).add(1), counterAt(second).add(10)]);
      await first.ready();
      await sim.sleep(10);
      expect(second.status().ready).to.be.false;
      const start = sim.now;
      sim.crash(leader);
      expect(await calls).to.eql([1, 11]);
      expect(sim.now - start).to.be.below(500);
    }),
  );

  it(
    'keeps an idle session alive without writing to the log',
    simulated(async (sim) => {
      const [leader] = await quietCluster(sim, stackWith(protocol.stack, shortSessions));
      const index = leader.status().commitIndex;
      await sim.sleep(30_000);
      expect(leader.status().commitIndex).to.equal(index);
    }),
  );

  it(
    'leaves the calls of an ended session in doubt, never runs them later, and starts afresh',
    simulated(async (sim) => {
      const [leader, caller] = await quietCluster(sim, stackWith(protocol.stack, shortSessions));
      const stop = sim.intercept(
        (packet) => packet.from === caller.name && packet.header('REPLICA') !== undefined,
      );
      expect((await rejection(counterAt(caller).add(100))).message).to.include('session_timeout');
      stop();
      expect(await counterAt(caller).add(1)).to.equal(1);
      await sim.sleep(5000);
      expect(await counterAt(leader).get()).to.equal(1);
    }),
  );

  it(
    'asks for a new session as soon as its window opens, with no call waiting',
    simulated(async (sim) => {
      const stack = stackWith(protocol.stack, { ...shortSessions, UNICAST: { window_size: 1000 } });
      const [, follower] = await quietCluster(sim, stack);
      const stop = sim.intercept((packet) =>
        packet.to === follower.name
          ? packet.header('UNICAST')?.type === 'ack'
          : packet.from === follower.name && packet.header('REPLICA')?.type === 'keepalive',
      );
      await new ReplicatedMap(follower, 'm').set('k', 'x'.repeat(2000));
      await sim.until(() => !follower.status().ready);
      await sim.sleep(1);
      stop();
      await sim.until(() => follower.status().ready, { timeout: 200 });
    }),
  );

  it(
    'tells a command that never left from one that may have',
    simulated(async (sim) => {
      const [leader, caller, other] = await quietCluster(sim);
      sim.isolate(caller);
      expect((await rejection(counterAt(caller).add(1, { timeout: 2000 }))).code).to.equal('OUTCOME_UNKNOWN');
      expect((await rejection(counterAt(caller).add(10, { timeout: 100 }))).code).to.equal('TIMEOUT');
      const controller = new AbortController();
      const aborted = rejection(counterAt(caller).add(100, { signal: controller.signal }));
      controller.abort('enough');
      expect(await aborted).to.include({ code: 'ABORTED', cause: 'enough' });

      sim.heal();
      await leaderFirst(sim, [leader, caller, other]);
      expect(await counterAt(caller).add(1000)).to.equal(1001);
    }),
  );

  for (const [session, changes, writeEnds] of [
    ['lives', {}, 1000],
    ['has ended', shortSessions, 'OUTCOME_UNKNOWN'],
  ]) {
    it(
      `refuses a read rather than show it a later write from a snapshot, when its session ${session}`,
      simulated(async (sim) => {
        const [leader, caller] = await quietCluster(sim, snapshotting(changes));
        const read = rejection(counterAt(caller).get());
        const write = counterAt(caller)
          .add(1000)
          .catch(({ code }) => code);
        const deafen = sim.intercept((packet) => packet.to === caller.name);
        await sim.sleep(6000);
        await increment(leader, 100);
        deafen();
        expect([(await read).code, await write]).to.eql(['READ_OVERTAKEN', writeEnds]);
      }),
    );
  }

  it(
    'finishes the calls in flight on close, through an election too, but does not wait for a lost majority',
    simulated(async (sim) => {
      const [old, first, second] = await quietCluster(sim);
      sim.crash(old);
      const call = counterAt(first).add(1);
      await first.close();
      expect(await call).to.equal(1);

      const leader = await sim.restart(old);
      await leaderFirst(sim, [leader, second]);

      sim.intercept((packet) => carries(packet, 'entries'));
      const sent = rejection(counterAt(second).add(1));
      await sim.sleep(5);
      sim.crash(leader);
      await sim.sleep(4000);
      const unsent = rejection(counterAt(second).add(1));
      const start = sim.now;
      await second.close();
      expect([(await sent).code, (await unsent).code]).to.eql(['OUTCOME_UNKNOWN', 'CLOSED']);
      expect(sim.now - start).to.be.below(200);
    }),
  );

  it(
    'runs nothing again for late copies of a registration and a command, after their session has ended',
    simulated(async (sim) => {
      const sent = [];
      // Keeps what its member forwards, and can send it again as the network might, long after.
      const tape = defineLayer({ name: 'TAPE' }, (stack) => ({
        down(message) {
          if (message.lane === 'link' && message.payload.length > 0)
            sent.push([stack.name, () => stack.down(message)]);
          stack.down(message);
        },
      }));
      const stack = withLayer(stackWith(protocol.stack, shortSessions), protocol.layer, { protocol: 'TAPE' });
      const channels = await quietCluster(sim, stack, undefined, { layers: [tape] });
      const caller = channels[1];
      await counterAt(caller).add(1);
      const copies = sent.filter(([name]) => name === caller.name);
      const mute = sim.intercept(
        (packet) => packet.from === caller.name && packet.header('REPLICA')?.type === 'keepalive',
      );
      await sim.sleep(3000);
      mute();
      const index = channels[0].status().commitIndex;
      for (const [, sendAgain] of copies) sendAgain();
      await sim.sleep(100);
      expect(channels[0].status().commitIndex - index, 'the copies in the log').to.be.at.least(2);
      expect(await Promise.all(channels.map((channel) => counterAt(channel).get()))).to.eql([1, 1, 1]);
      expect(await counterAt(caller).add(1)).to.equal(2);
    }),
  );
});

// On ZAB a member has synchronised, and so has its results, before it knows the new leader.
describe('REPLICA retries, on RAFT', () => {
  it(
    'gives the first result to a retry at a leader that knows the command only from a snapshot',
    simulated(async (sim) => {
      const [leader, caller, other] = await quietCluster(sim, snapshotting());
      const deafen = sim.intercept((packet) => packet.to === caller.name && packet.lane === 'link');
      const call = counterAt(caller).add(1000);
      await sim.sleep(10);
      await increment(leader, 100);
      const restored = await sim.restart(other);
      await restored.ready();
      expect(restored.status().snapshotIndex).to.be.above(50);

      let retries = 0;
      sim.intercept(
        (packet) =>
          isForward(packet) && packet.to === other.name && packet.from === caller.name && void retries++,
      );
      await leader.transferLeadership(restored.name);
      deafen();
      await sim.until(() => retries > 0);
      expect([await call, await counterAt(caller).get()]).to.eql([1000, 1100]);
    }),
  );

  it(
    'applies a command once that reaches a new leader whose log has it uncommitted',
    simulated(async (sim) => {
      const [leader, caller] = await quietCluster(sim);
      const index = leader.status().commitIndex;
      const stop = sim.intercept((packet) => packet.to === leader.name && carries(packet, 'ack'));
      const call = counterAt(caller).add(1);
      await sim.sleep(10);
      sim.crash(leader);
      stop();
      expect([await call, await counterAt(caller).get()]).to.eql([1, 1]);
      await sim.sleep(100);
      expect(caller.status().commitIndex - index, 'the command, a no-op and the copy').to.equal(3);
    }),
  );
});
