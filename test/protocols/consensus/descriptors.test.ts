import { expect } from 'chai';
import { counterAt, describeOnBoth, increment, quietCluster, snapshotting } from '../../support/consensus.js';
import { join, leaderFirst, logged, rejection, simulated } from '../../support/sim.js';

describeOnBoth('members with no file descriptor left', () => {
  it(
    'wait, and then roll segments, vote, and take and send snapshots as before',
    simulated(
      async (sim) => {
        const channels = await quietCluster(sim, snapshotting());
        const setShort = (isShort) =>
          channels.forEach(({ name }) => (sim.disk(name).outOfDescriptors = isShort));
        const writing = increment(channels[1], 60);
        for (let round = 0; round < 6; round++) {
          await sim.sleep(sim.random.fraction() * 20);
          setShort(true);
          if (round === 3) sim.crash(channels[0]);
          await sim.sleep(1200);
          setShort(false);
        }
        await writing;
        const back = await join(sim, snapshotting(), channels[0].name);
        await leaderFirst(sim, [back, ...channels.slice(1)]);
        expect(await counterAt(back).get()).to.equal(60);
        expect(logged(sim)).to.include('no file descriptor left');
      },
      { runs: 2 },
    ),
  );

  it(
    'close without waiting, and name the cure if they cannot open',
    simulated(
      async (sim) => {
        const [leader, follower] = await quietCluster(sim, snapshotting());
        sim.disk(follower).outOfDescriptors = true;
        await increment(leader, 40);
        await follower.close();
        expect((await rejection(join(sim, snapshotting(), follower.name))).message).to.include('ulimit -n');
        sim.disk(follower.name).outOfDescriptors = false;
        expect(await counterAt(await join(sim, snapshotting(), follower.name)).get()).to.equal(40);
      },
      { runs: 1 },
    ),
  );
});
