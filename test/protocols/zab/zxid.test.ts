import { expect } from 'chai';
import { defineLayer } from '../../../lib/index.js';
import { ZabChecker } from '../../../lib/simulation/index.js';
import { epochsCodec } from '../../../lib/consensus/index.js';
import {
  consensusStack,
  counterAt,
  describeOnZab,
  increment,
  quietCluster,
  snapshotting,
} from '../../support/consensus.js';
import { join, leaderFirst, rejection, simulated } from '../../support/sim.js';
import { withLayer } from '../../support/stacks.js';
import { withStorage, zxidOf } from '../../support/zab.js';

/** Takes REPLICA's place, so that one small batch can claim billions of commands. */
function bareLog() {
  const members = new Map();
  const layer = defineLayer({ name: 'BARE', requires: ['consensus'] }, (stack) => {
    const consensus = stack.service('consensus');
    const applied = [];
    const nothing = () => undefined;
    consensus.attach({
      apply: ({ term, count }) => applied.push([term, count]),
      configure: nothing,
      reached: nothing,
      leaderChanged: nothing,
      lastCommandIndex: () => 0,
      hasCommands: () => true,
    });
    return { start: () => members.set(stack.name, { consensus, applied }) };
  });
  const stack = withLayer(consensusStack({}, { REPLICA: null }), 'ZAB', { protocol: 'BARE' });
  return { members, stack, options: { layers: [layer] } };
}

describeOnZab('zxids', () => {
  it(
    'count each command of a batch, start again with each leader, and survive snapshots',
    simulated(async (sim) => {
      const [leader, follower] = await quietCluster(sim, snapshotting());
      const before = zxidOf(leader);
      await Promise.all(Array.from({ length: 7 }, () => counterAt(leader).add(1)));
      await increment(leader, 60);
      expect([before >> 32n, zxidOf(leader) - before]).to.eql([1n, 67n]);
      const back = await sim.restart(follower);
      await back.ready();
      await sim.sleep(10);
      expect([zxidOf(back), back.status().snapshotIndex > 0]).to.eql([zxidOf(leader), true]);
      await leader.transferLeadership(back.name);
      expect(back.status().zxid).to.equal('0x200000000');
    }),
  );

  for (const firstEpoch of [0, 2 ** 31]) {
    it(
      `start a new epoch before the counter wraps, above epoch ${firstEpoch}`,
      simulated(async (sim) => {
        const checker = new ZabChecker(sim);
        const { members, stack, options } = bareLog();
        await withStorage(sim, { name: 'A' }, 'quorate', ({ hardState }) =>
          hardState.write(
            epochsCodec.encode({ acceptedEpoch: firstEpoch, currentEpoch: 0 }),
            () => undefined,
          ),
        );
        const channels = await Promise.all([...'ABC'].map((name) => join(sim, stack, name, options)));
        const propose = async (count) => {
          await sim.until(() => members.get('C').consensus.propose(Buffer.of(1), count));
          await sim.sleep(20);
          return zxidOf(channels[0]) - (BigInt(firstEpoch) << 32n);
        };
        expect([await propose(2 ** 32 - 5), await propose(2), await propose(2)]).to.eql([
          0x1_ffff_fffcn,
          0x1_ffff_fffen,
          0x2_0000_0002n,
        ]);
        await sim.restart('A');
        await sim.sleep(500);
        expect(members.get('A').applied).to.eql([
          [firstEpoch + 1, 2 ** 32 - 5],
          [firstEpoch + 1, 2],
          [firstEpoch + 2, 2],
        ]);
        expect(checker.verify()).to.equal(2);
      }),
    );
  }
});

describeOnZab('a data directory', () => {
  for (const [from, to] of [
    ['raft', 'zab'],
    ['zab', 'raft'],
  ]) {
    it(
      `of ${from} is refused by ${to}, which names the way across`,
      simulated(
        async (sim) => {
          const channels = await sim.cluster(from);
          await increment(channels[0], 3);
          const restore = Buffer.concat(await channels[0].backup().toArray());
          await Promise.all(channels.map((channel) => channel.close()));
          const error = await rejection(join(sim, to, 'A'));
          expect([error.code, /take a backup.*restore it/.test(error.message)]).to.eql([
            'DATA_DIR_MISMATCH',
            true,
          ]);

          for (const channel of channels) sim.disk(channel).wipe();
          const first = await sim.open(to, { name: 'A' });
          await first.connect(undefined, { restore });
          const [leader] = await leaderFirst(sim, [
            first,
            await join(sim, to, 'B'),
            await join(sim, to, 'C'),
          ]);
          expect(await counterAt(leader).add(1)).to.equal(4);
        },
        { runs: 1 },
      ),
    );
  }
});
