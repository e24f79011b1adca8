import { expect } from 'chai';
import { MARK_BYTES } from '../../../lib/storage/log/segment-format.js';
import {
  carries,
  consensusStack,
  counterAt,
  describeOnBoth,
  FIVE,
  increment,
  joinAsLearner,
  protocol,
  quietCluster,
  snapshotting,
} from '../../support/consensus.js';
import { copyOf, harmTail, removeFile, rollBack, TAIL_HARMS } from '../../support/disks.js';
import { join, leaderFirst, logged, recorded, rejection, simulated } from '../../support/sim.js';

const start = (sim, channels, stack = protocol.stack, options = {}) =>
  Promise.all(channels.map(({ name }) => join(sim, stack, name, options)));
const isUnavailable = async (channel) =>
  expect((await rejection(counterAt(channel).get({ timeout: 10_000 }))).code).to.equal('TIMEOUT');

const HARMS = {
  ...TAIL_HARMS,
  'flipped in its last write'(bytes, end) {
    bytes[end - MARK_BYTES - 3] ^= 1;
    return bytes;
  },
};

/** Leaves all three down, and 20 writes on the disks of `holder` and `victim` alone. */
async function writeAtTwo(sim, stack, beforeWrites = () => undefined) {
  const [holder, victim, lagger] = await quietCluster(sim, stack);
  await lagger.close();
  await beforeWrites(victim);
  await increment(holder, 20);
  return { holder, victim, lagger };
}

describeOnBoth('a log whose end is damaged', () => {
  for (const [how, harm] of Object.entries(HARMS)) {
    it(
      `${how}, helps to elect nobody until the member that knows is back, and then gets what it has lost`,
      simulated(async (sim) => {
        const { holder, victim, lagger } = await writeAtTwo(sim);
        for (const channel of [holder, victim]) sim.crash(channel);
        await harmTail(sim, victim.name, harm, 0.5);
        await start(sim, [victim]);
        // The doubt must outlast a restart, even an orderly one.
        await sim.channel(victim).close();
        const pair = await start(sim, [victim, lagger]);
        await isUnavailable(pair[1]);
        expect(pair[1].status().whyNotReady).to.include(`log at ${victim.name} may have lost`);

        const [back] = await start(sim, [holder]);
        await leaderFirst(sim, [back, ...pair]);
        sim.crash(back);
        expect(await counterAt(pair[0]).get()).to.equal(20);
      }),
    );
  }

  it(
    'at every member, as after a power cut, recovers by itself',
    simulated(async (sim) => {
      const channels = await quietCluster(sim, protocol.stack, FIVE);
      await increment(channels[0], 5);
      await sim.sleep(10);
      for (const channel of channels) sim.crash(channel);
      const tear = (bytes, end) => bytes.fill(7, end - MARK_BYTES, end + 30);
      for (const { name } of channels) await harmTail(sim, name, tear);
      const back = await start(sim, channels, protocol.stack, { properties: { members: FIVE } });
      expect(await counterAt(back[0]).add(1, { timeout: 2000 })).to.equal(6);
      expect(logged(sim).match(/torn or damaged/g)).to.have.length(5);
    }),
  );

  it(
    'at all who held a write, keeps the cluster down until the loss is accepted',
    simulated(async (sim) => {
      const { holder, victim, lagger } = await writeAtTwo(sim);
      await sim.sleep(1100);
      for (const channel of [holder, victim]) sim.crash(channel);
      for (const { name } of [holder, victim]) await harmTail(sim, name, TAIL_HARMS['cut short'], 0.5);
      const [back] = await start(sim, [lagger, holder, victim]);
      await isUnavailable(back);
      expect(back.status().whyNotReady).to.match(/only a member that holds the rest.*forceQuorum/);
      await back.forceQuorum({ acceptDataLoss: true });
      expect(await counterAt(back).add(1)).to.be.within(1, 20);
    }),
  );

  it(
    'cut to nothing at all members, is not taken for a first start',
    simulated(async (sim) => {
      const channels = await quietCluster(sim);
      await increment(channels[0], 3);
      for (const channel of channels) sim.crash(channel);
      for (const { name } of channels) await harmTail(sim, name, TAIL_HARMS['cut to nothing']);
      const [back] = await start(sim, channels);
      await isUnavailable(back);
      expect((await rejection(back.foundCluster())).message).to.include('has lost its log');
    }),
  );

  it(
    'stops a lone voter that knows what it has lost, until the loss is accepted',
    simulated(
      async (sim) => {
        const options = { properties: { members: 'A' } };
        const [alone] = await quietCluster(sim, protocol.stack, ['A']);
        await increment(alone, 20);
        await sim.sleep(1100);
        sim.crash(alone);
        await harmTail(sim, 'A', TAIL_HARMS['cut short'], 0.5);
        const error = await rejection(start(sim, [alone], protocol.stack, options));
        expect([error.code, error.message.includes('remove the file "committed"')]).to.eql([
          'DATA_DAMAGED',
          true,
        ]);
        await removeFile(sim, 'A', /committed$/);
        const [back] = await start(sim, [alone], protocol.stack, options);
        expect(await counterAt(back).get()).to.be.within(1, 19);
      },
      { errors: /was committed up to/ },
    ),
  );
});

describeOnBoth('a directory that went back to an older copy', () => {
  const stoppedBy = (channel) => rejection(channel.ready()).then(({ cause }) => cause);

  /** Leaves the three down, with `victim` back at before the 20 writes. */
  async function rolledBack(sim, stack, beforeCrash = () => sim.sleep(200)) {
    let copy;
    const roles = await writeAtTwo(sim, stack, (victim) => (copy = copyOf(sim, victim)));
    await beforeCrash(roles);
    for (const channel of [roles.holder, roles.victim]) sim.crash(channel);
    await rollBack(sim, roles.victim.name, copy);
    return roles;
  }

  for (const [what, stackOf, writes] of [
    ['its log', consensusStack, 0],
    ["its snapshot, past the leader's log", snapshotting, 0],
    ["what the leader's snapshot would replace", snapshotting, 100],
  ]) {
    it(
      `cannot make the member that knows give up ${what}`,
      simulated(
        async (sim) => {
          const stack = stackOf();
          const { holder, victim, lagger } = await rolledBack(sim, stack);
          const [other] = await start(sim, [lagger, victim], stack);
          await increment(other, 1 + writes);
          const error = await start(sim, [holder], stack).then(
            ([back]) => stoppedBy(back),
            (error) => error,
          );
          expect(error.code).to.equal('COMMITS_LOST');

          sim.isolate(holder);
          const [alone] = await start(sim, [holder], stack);
          expect(await counterAt(alone).get({ local: true })).to.equal(20);
        },
        { errors: /holds committed entries/ },
      ),
    );
  }

  it(
    'is found out although the new leader has the term of the one that it forgot',
    simulated(
      async (sim) => {
        const channels = await quietCluster(sim);
        await Promise.all(channels.map((channel) => channel.close({ graceful: false })));
        const [holder, victim, lagger] = channels;
        const copy = copyOf(sim, victim);
        const first = await start(sim, [holder, victim]);
        await increment(first[0], 3);
        const { term } = first[0].status();
        await Promise.all(first.map((channel) => channel.close({ graceful: false })));
        await rollBack(sim, victim.name, copy);
        const [other] = await start(sim, [lagger, victim]);
        await increment(other, 30);
        expect(other.status().term).to.equal(term);
        const error = await start(sim, [holder]).then(
          ([back]) => stoppedBy(back),
          (error) => error,
        );
        expect(error.code).to.equal('COMMITS_LOST');
      },
      { errors: /holds committed entries/, runs: 1 },
    ),
  );

  it(
    'loses nothing if all start together',
    simulated(
      async (sim) => {
        const { holder, victim, lagger } = await rolledBack(sim);
        const pair = await start(sim, [lagger, victim]);
        await sim.sleep(100);
        await start(sim, [holder]);
        expect(await counterAt(pair[0]).get()).to.equal(20);
      },
      { runs: 6 },
    ),
  );

  it(
    'loses nothing if a member has only heard of the commit, and has restarted since',
    simulated(async (sim) => {
      const { holder, victim, lagger } = await rolledBack(sim, protocol.stack, async ({ lagger }) => {
        const stop = sim.intercept((packet) => packet.to === lagger.name && carries(packet, 'entries'));
        await start(sim, [lagger]);
        await sim.sleep(1500);
        sim.crash(lagger, { keepUnsynced: true });
        stop();
      });
      const [other] = await start(sim, [lagger, victim]);
      await isUnavailable(other);
      await start(sim, [holder]);
      expect(await counterAt(other).get()).to.equal(20);
    }),
  );

  it(
    'does not vote beside a member that saw it get further, although that one lacks the last writes too',
    simulated(async (sim) => {
      const [holder, victim, lagger] = await quietCluster(sim);
      const copy = copyOf(sim, victim);
      await increment(holder, 5);
      await sim.sleep(1200);
      sim.crash(lagger);
      await increment(holder, 15);
      for (const channel of [holder, victim]) sim.crash(channel, { keepUnsynced: true });
      await rollBack(sim, victim.name, copy);
      const [other] = await start(sim, [lagger, victim]);
      await isUnavailable(other);
      expect(other.status().whyNotReady).to.include(`log at ${victim.name} may have lost`);
      await start(sim, [holder]);
      expect(await counterAt(other).get()).to.equal(20);
    }),
  );

  it(
    'can be forced past, if only a member with no vote holds the rest',
    simulated(async (sim) => {
      const [voter, learner] = await quietCluster(sim, protocol.stack, ['A', 'B']);
      const copy = copyOf(sim, voter);
      await voter.removeVoter(learner.name);
      await increment(learner, 5);
      sim.crash(voter);
      await rollBack(sim, voter.name, copy);
      const [back] = await start(sim, [voter], protocol.stack, { properties: { members: 'A,B' } });
      await isUnavailable(back);
      await back.forceQuorum({ acceptDataLoss: true });
      expect(await counterAt(back).get()).to.equal(5);
    }),
  );

  it(
    'is named by a leader that is still there, and filled again',
    simulated(async (sim) => {
      let copy;
      const { holder, victim } = await writeAtTwo(sim, protocol.stack, (one) => (copy = copyOf(sim, one)));
      sim.crash(victim);
      await rollBack(sim, victim.name, copy);
      const [back] = await start(sim, [victim]);
      expect(await counterAt(back).add(1)).to.equal(21);
      expect(logged(sim)).to.match(new RegExp(`${holder.name} knows that this member had .* older copy`));
      expect(holder.status().role).to.equal('leader');
    }),
  );
});

describeOnBoth('a founder that was alone and has been joined', () => {
  const alone = { properties: { members: 'A' } };

  async function grown(sim) {
    const [founder] = await quietCluster(sim, protocol.stack, ['A']);
    await increment(founder, 10);
    const copy = copyOf(sim, founder);
    const others = await Promise.all([...'BC'].map((name) => joinAsLearner(sim, name)));
    for (const { name } of others) await founder.addVoter(name);
    await increment(founder, 3);
    await sim.sleep(1200);
    sim.crash(founder);
    return { founder, others, copy };
  }

  for (const [how, harm] of Object.entries({
    'an older copy': (sim, copy) => rollBack(sim, 'A', copy),
    'a log that is cut': (sim) => harmTail(sim, 'A', TAIL_HARMS['cut short'], 0.3),
  })) {
    it(
      `does not lead alone from ${how}, and is filled again`,
      simulated(async (sim) => {
        const { founder, copy } = await grown(sim);
        await harm(sim, copy);
        const [back] = await start(sim, [founder], protocol.stack, alone);
        expect(await counterAt(back).add(1)).to.equal(14);
      }),
    );
  }

  it(
    'stops, and stops nobody else, if it has led from an older copy while it was cut off',
    simulated(
      async (sim) => {
        const { founder, others, copy } = await grown(sim);
        await rollBack(sim, 'A', copy);
        sim.isolate(founder);
        const [back] = await start(sim, [founder], protocol.stack, alone);
        await increment(back, 30);
        const errors = [back, ...others].map((channel) => recorded(channel, 'error'));
        sim.heal();
        await sim.sleep(4000);
        expect(errors.map((list) => list.map(({ code }) => code))).to.eql([['RIVAL_CLUSTER'], [], []]);
        expect(await counterAt(others[0]).add(1)).to.equal(14);
      },
      { errors: /as the only voter/ },
    ),
  );
});
