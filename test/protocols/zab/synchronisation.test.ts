import { expect } from 'chai';
import { defineLayer, ReplicatedMap } from '../../../lib/index.js';
import { ZabChecker } from '../../../lib/simulation/index.js';
import {
  carries,
  consensusStack,
  counterAt,
  describeOnZab,
  FIVE,
  headerOf,
  increment,
  quietCluster,
  snapshotting,
} from '../../support/consensus.js';
import { leaderFirst, rejection, simulated } from '../../support/sim.js';
import { withLayer } from '../../support/stacks.js';
import { onDisk, syncsOf, zxidOf } from '../../support/zab.js';

const ORPHAN = 'logged by the leader alone';

async function logAlone(sim, leader) {
  const stop = sim.intercept((packet) => carries(packet, 'proposals'));
  await rejection(new ReplicatedMap(leader, 'm').set('k', ORPHAN, { timeout: 20 }));
  sim.crash(leader);
  stop();
}

const hasOrphan = ({ records }) => records.some(({ data }) => data.includes(ORPHAN));

/** Leaves all three down. `holder` and `witness` have committed writes that `lagger` lacks. */
async function prepare(sim, way) {
  const [lagger, ...others] = await quietCluster(sim, way === 'snap' ? snapshotting() : 'zab');
  await increment(lagger, 1);
  if (way === 'trunc') await logAlone(sim, lagger);
  else sim.crash(await sim.sleep(5).then(() => lagger));
  const [holder, witness] = await leaderFirst(sim, others);
  const writes = way === 'snap' ? 40 : 3;
  await increment(holder, writes);
  await sim.sleep(20);
  for (const channel of others) sim.crash(channel);
  return { lagger, holder, witness, total: 1 + writes };
}

/** Crashes the victim at one disk write or message of the synchronisation. False if it has fewer. */
async function crashAt(sim, step, way, victimRole) {
  const checker = new ZabChecker(sim);
  const { total, ...roles } = await prepare(sim, way);
  const { lagger, holder, witness } = roles;
  const victim = roles[victimRole];
  const ways = syncsOf(sim, lagger);
  const run = { steps: 0, hasCrashed: false, isOver: false, syncedEpoch: 0 };
  const countStep = () => {
    if (run.isOver || run.hasCrashed || run.steps === 0 || run.steps++ !== step) return;
    run.hasCrashed = true;
    sim.crash(victim);
  };
  sim.disk(victim).beforeChange = countStep;
  sim.intercept((packet) => {
    const header = packet.lane === 'link' && headerOf(packet);
    if (!header) return;
    if (header.type === 'followerInfo') run.steps ||= 1;
    if (header.type === 'ack' && header.isSynced) run.syncedEpoch = header.from.term;
    countStep();
    if (header.type === 'upToDate') run.isOver = true;
  });
  for (const channel of [holder, lagger]) void sim.restart(channel).catch(String);
  await sim.until(() => run.hasCrashed || run.isOver);
  run.isOver = true;
  await sim.sleep(2);
  for (const channel of [holder, lagger]) sim.crash(channel);

  for (const channel of [holder, lagger]) {
    const { acceptedEpoch, currentEpoch, last } = await onDisk(sim, channel);
    expect(last.term, 'the history is on disk before its epoch').to.be.at.least(currentEpoch);
    expect(acceptedEpoch).to.be.at.least(currentEpoch);
    if (channel === lagger)
      expect(currentEpoch, 'the epoch is on disk before the ack').to.be.at.least(run.syncedEpoch);
  }
  // After a torn write, only the third can say that nothing is missing.
  const third = (await onDisk(sim, lagger)).mayBeShort ? [holder] : [];
  const [back] = await Promise.all([lagger, witness, ...third].map((channel) => sim.restart(channel)));
  expect([await counterAt(back).add(1), await new ReplicatedMap(back, 'm').get('k')]).to.eql([
    total + 1,
    undefined,
  ]);
  expect(await counterAt(await sim.restart(holder)).get()).to.equal(total + 1);
  checker.verify();
  if (!run.hasCrashed) expect(ways[0]).to.equal(way);
  return run.hasCrashed;
}

describeOnZab('synchronisation', () => {
  for (const way of ['diff', 'trunc', 'snap']) {
    for (const [role, who] of Object.entries({ lagger: 'follower', holder: 'leader' })) {
      it(`by ${way} loses nothing if the ${who} crashes at any disk write or message`, async () => {
        let step = 1;
        for (let crashed = true; crashed; step++)
          await simulated(async (sim) => void (crashed = await crashAt(sim, step, way, role)), { runs: 1 })();
        expect(step).to.be.above(15);
      });
    }
  }

  it(
    'removes what a dead leader alone had logged, from its disk and memory, and nothing else',
    simulated(async (sim) => {
      const [old, ...rest] = await quietCluster(sim);
      await increment(old, 2);
      await logAlone(sim, old);
      expect(hasOrphan(await onDisk(sim, old))).to.be.true;
      await increment(rest[0], 3);
      const ways = syncsOf(sim, old);
      for (let restart = 0; restart < 2; restart++) {
        const back = await sim.restart(old);
        expect([await counterAt(back).get(), new ReplicatedMap(back, 'm').peek('k')]).to.eql([5, undefined]);
        await sim.sleep(10);
        sim.crash(back);
        expect(hasOrphan(await onDisk(sim, old))).to.be.false;
      }
      expect([ways[0], ways.at(-1)]).to.eql(['trunc', 'diff']);
    }),
  );

  it(
    'does not serve if it cannot remove it',
    simulated(
      async (sim) => {
        const [old, ...rest] = await quietCluster(sim);
        await logAlone(sim, old);
        await increment(rest[0], 1);
        sim.intercept((packet) => {
          if (!carries(packet, 'trunc')) return;
          sim.disk(old).beforeChange = () => {
            throw Object.assign(new Error('no space left on device'), { code: 'ENOSPC' });
          };
        });
        const error = await rejection(sim.restart(old).then((back) => back.ready()));
        expect(error.message).to.match(/full|space/);
      },
      { errors: /full|space/ },
    ),
  );

  it(
    'keeps a commit that no follower had heard of',
    simulated(async (sim) => {
      const [leader, follower] = await quietCluster(sim);
      const applied = follower.status().appliedIndex;
      const stop = sim.intercept((packet) => carries(packet, 'commit', 'ping'));
      await increment(leader, 1);
      sim.crash(leader);
      stop();
      expect(follower.status().appliedIndex).to.equal(applied);
      expect(await counterAt(follower).get()).to.equal(1);
    }),
  );

  it(
    'truncates to the last shared proposal when the histories parted epochs ago',
    simulated(async (sim) => {
      const [first, ...rest] = await quietCluster(sim);
      await increment(first, 1);
      await logAlone(sim, first);
      // The second leader's epoch is promised, but its history reaches nobody.
      const stop = sim.intercept((packet) => carries(packet, 'proposals'));
      const second = await sim.until(() => rest.find((channel) => channel.status().role === 'leader'));
      await sim.sleep(10);
      sim.crash(second);
      stop();
      const [third] = await leaderFirst(sim, [await sim.restart(first), rest.find((one) => one !== second)]);
      const ways = syncsOf(sim, second);
      const back = await sim.restart(second);
      expect([await new ReplicatedMap(back, 'm').get('k'), third.name, ways[0]]).to.eql([
        ORPHAN,
        first.name,
        'trunc',
      ]);
    }),
  );

  it(
    "begins again if the leader forgets the snapshot's epoch while it is under way",
    simulated(async (sim) => {
      const [old, lagger, successor] = await quietCluster(sim, snapshotting());
      sim.crash(lagger);
      await increment(old, 100);
      // So that no snapshot is due when the next epoch begins.
      await successor.backup().toArray();
      await old.transferLeadership(successor.name);
      const held = [];
      const stop = sim.intercept((packet) => carries(packet, 'snap') && held.push(packet) > 0);
      const back = await sim.restart(lagger);
      await sim.until(() => held.length > 0);
      expect(headerOf(held[0]).piece.position.term).to.be.below(successor.status().term);
      await increment(successor, 100);
      stop();
      await back.ready({ timeout: 3000 });
    }),
  );

  it(
    'claims no snapshot that a dropped link left unsaved',
    simulated(async (sim) => {
      const [leader, follower] = await quietCluster(
        sim,
        snapshotting({ REPLICA: { session_timeout: '60s' } }),
      );
      sim.isolate(follower);
      await increment(leader, 60);
      await sim.sleep(6000);
      const before = zxidOf(follower);
      const isLastPiece = (packet) => carries(packet, 'snap') && headerOf(packet).piece.chunks === 0;
      let cuts = 0;
      const stop = sim.intercept((packet) => isLastPiece(packet) && (sim.isolate(follower), ++cuts));
      sim.heal();
      await sim.until(() => cuts > 0);
      await sim.sleep(6000);
      expect(zxidOf(follower)).to.equal(before);
      stop();
      sim.heal();
      await increment(follower, 1);
      expect(await counterAt(await sim.restart(follower)).get()).to.equal(61);
    }),
  );

  it(
    'passes on what a leader itself once got by DIFF',
    simulated(async (sim) => {
      const [leader, b, c] = await quietCluster(sim, 'zab', FIVE);
      for (const channel of [b, c]) sim.crash(channel);
      await increment(leader, 10);
      const [next] = await Promise.all([sim.restart(b), increment(leader, 30)]);
      await increment(next, 5);
      await next.transferLeadership(next.name);
      const ways = syncsOf(sim, c);
      expect([await counterAt(await sim.restart(c)).get(), ways[0]]).to.eql([45, 'diff']);
    }),
  );

  it(
    'refuses a gap in the stream, and synchronises again',
    simulated(async (sim) => {
      let loseNext = false;
      const leaky = defineLayer({ name: 'LEAKY' }, (stack) => ({
        up(message) {
          const isLost =
            loseNext && stack.name === 'A' && message.lane === 'link' && message.payload.length > 0;
          if (isLost) loseNext = false;
          else stack.up(message);
        },
      }));
      const stack = withLayer(consensusStack(), 'FRAG', { protocol: 'LEAKY' });
      const [a, , c] = await sim.cluster(stack, undefined, { layers: [leaky] });
      await sim.sleep(200);
      const ways = syncsOf(sim, a);
      loseNext = true;
      await increment(c, 3);
      expect([await counterAt(a).get(), ways]).to.eql([3, ['diff']]);
    }),
  );
});
