import { expect } from 'chai';
import { Lock, ReplicatedMap } from '../../../lib/index.js';
import {
  counterAt,
  describeOnBoth,
  FIVE,
  increment,
  protocol,
  quietCluster,
  snapshotting,
} from '../../support/consensus.js';
import { join, leaderFirst, logged, rejection, simulated } from '../../support/sim.js';

const buffer = async (stream) => Buffer.concat(await stream.toArray());
const tokenAt = (channel) => new Lock(channel, 'l').run(({ token }) => token);

describeOnBoth('forced recovery', () => {
  it(
    'is refused while a majority answers',
    simulated(async (sim) => {
      const [leader, follower] = await quietCluster(sim);
      sim.crash(leader);
      expect((await rejection(follower.forceQuorum({ acceptDataLoss: true }))).code).to.equal(
        'CHANGE_REFUSED',
      );
    }),
  );

  it(
    'leaves one voter whom a learner follows, although the old voters had changed often',
    simulated(async (sim) => {
      const [leader, survivor, learner] = await quietCluster(sim);
      await leader.removeVoter(learner.name);
      await increment(learner, 1);
      sim.crash(leader);
      await survivor.forceQuorum({ acceptDataLoss: true });
      expect(await counterAt(learner).add(1)).to.equal(2);
    }),
  );

  it(
    'says what may be lost, and then goes on from the best surviving log',
    simulated(async (sim) => {
      const [leader, lostB, lostC, ahead, behind] = await quietCluster(sim, protocol.stack, FIVE);
      await increment(leader, 1);
      sim.isolate(behind);
      await increment(leader, 1);
      await sim.sleep(5);
      sim.isolate(ahead);
      await increment(leader, 1);
      const lostToken = await tokenAt(leader);
      for (const channel of [leader, lostB, lostC]) sim.crash(channel);
      await Promise.all([ahead, behind].map((channel) => sim.crash(channel)));
      sim.heal();
      const survivors = await Promise.all([behind, ahead].map((channel) => sim.restart(channel)));

      const warning = await rejection(survivors[0].forceQuorum());
      expect(warning.code).to.equal('MAY_LOSE_DATA');
      expect(warning.message)
        .to.include(`log of ${ahead.name}`)
        .and.match(/written at 2030-01-01T.*is lost/);
      expect(survivors[0].status().ready).to.be.false;

      const [recovery] = await Promise.all(
        survivors.map((channel) => channel.forceQuorum({ acceptDataLoss: true })),
      );
      expect([recovery.from, recovery.lostVoters.toSorted()]).to.eql([
        ahead.name,
        [leader, lostB, lostC].map(({ name }) => name).sort(),
      ]);
      expect(await counterAt(survivors[0]).add(1)).to.equal(3);
      expect((await tokenAt(survivors[1])) > lostToken).to.be.true;
      expect(survivors[0].status().voters).to.have.members([ahead.name, behind.name]);

      // One that comes back with entries that were lost is kept out, and disturbs nobody.
      const { term } = survivors[0].status();
      const ghost = await sim.restart(leader);
      expect((await rejection(ghost.ready({ timeout: 3000 }))).code).to.equal('TIMEOUT');
      expect([
        survivors[0].status().term,
        logged(sim).includes('forced to go on without this member'),
      ]).to.eql([term, true]);

      sim.disk(ghost).wipe(sim.crash(ghost));
      const fresh = await sim.restart(ghost);
      await fresh.addVoter(fresh.name);
      expect(await counterAt(await sim.restart(survivors[1])).get()).to.equal(3);
    }),
  );
});

describeOnBoth('backup and restore', () => {
  async function backedUp(sim) {
    const channels = await quietCluster(sim, snapshotting());
    await increment(channels[0], 60);
    await new ReplicatedMap(channels[0], 'm').set('big', 'x'.repeat(1_500_000));
    const backup = await buffer(channels[1].backup());
    await increment(channels[0], 5);
    const lastToken = await tokenAt(channels[0]);
    return { channels, backup, lastToken };
  }

  async function restored(sim, name, restore, stack = protocol.stack) {
    const channel = await sim.open(stack, {
      name,
      properties: stack === protocol.stack ? { members: 'X,Y,Z' } : {},
    });
    await channel.connect('new', restore ? { restore } : {});
    return channel;
  }

  for (const restorers of ['X', 'XYZ']) {
    it(
      `founds a new cluster, with higher tokens, on a backup restored at ${restorers}`,
      simulated(async (sim) => {
        const { channels, backup, lastToken } = await backedUp(sim);
        for (const channel of channels) sim.crash(channel);
        const members = [];
        for (const name of 'XYZ') members.push(await restored(sim, name, restorers.includes(name) && backup));
        await leaderFirst(sim, members);
        sim.crash('X');
        expect([
          await counterAt(members[2]).add(1),
          (await new ReplicatedMap(members[1], 'm').get('big')).length,
        ]).to.eql([61, 1_500_000]);
        expect((await tokenAt(members[1])) > lastToken).to.be.true;
        expect(await counterAt(await sim.restart('X')).get()).to.equal(61);
      }),
    );
  }

  it(
    'restores into an elastic group',
    simulated(
      async (sim) => {
        const { channels, backup } = await backedUp(sim);
        for (const channel of channels) sim.crash(channel);
        await restored(sim, 'X', backup, 'elastic');
        expect(await counterAt(await restored(sim, 'Y', undefined, 'elastic')).add(1)).to.equal(61);
      },
      { runs: 1 },
    ),
  );

  it(
    'is consistent under load, and does not hold the cluster up for a slow reader',
    simulated(
      async (sim) => {
        const [leader, follower] = await quietCluster(sim, snapshotting());
        const accounts = new ReplicatedMap(leader, 'm');
        await accounts.update({
          set: [
            ['a', 0],
            ['padding', 'x'.repeat(3_000_000)],
            ['b', 0],
          ],
        });
        const chunks = [];
        let step = 0;
        for await (const chunk of follower.backup()) {
          chunks.push(chunk);
          for (const end = step + 50; step < end; step++)
            await accounts.update({
              set: [
                ['a', step],
                ['b', -step],
              ],
            });
        }
        const copy = new ReplicatedMap(await restored(sim, 'X', Buffer.concat(chunks), 'local'), 'm');
        expect([await copy.get('a'), await copy.get('b'), step >= 100]).to.eql([0, 0, true]);
      },
      { runs: 1 },
    ),
  );

  it(
    'can be taken from a survivor with no quorum',
    simulated(
      async (sim) => {
        const [survivor, ...lost] = await quietCluster(sim);
        await increment(survivor, 3);
        for (const channel of lost) sim.crash(channel);
        expect((await rejection(buffer(survivor.backup({ timeout: 1000 })))).code).to.equal('TIMEOUT');
        expect(
          await counterAt(
            await restored(sim, 'X', await buffer(survivor.backup({ local: true })), 'local'),
          ).get(),
        ).to.equal(3);
      },
      { runs: 1 },
    ),
  );

  it(
    'refuses a damaged backup, and never overwrites data',
    simulated(
      async (sim) => {
        const { channels, backup } = await backedUp(sim);
        const flipped = Buffer.from(backup);
        flipped[backup.length >> 1] ^= 1;
        for (const [bad, code, message] of [
          [backup.subarray(0, -1), 'BAD_BACKUP', 'cut short'],
          [Buffer.alloc(0), 'BAD_BACKUP', 'cut short'],
          [flipped, 'BAD_BACKUP', 'checksum'],
          [Buffer.from('{ "some": "other file" }'), 'BAD_BACKUP', 'not a Quorate backup'],
          [Buffer.concat([backup, backup]), 'BAD_BACKUP', 'cannot be restored'],
          [Buffer.from('quorate backup 3\n'), 'FORMAT_TOO_NEW', 'newer release'],
        ]) {
          const error = await rejection(restored(sim, 'X', bad));
          expect([error.code, error.message.includes(message)], error.message).to.eql([code, true]);
        }
        expect(
          sim
            .disk('X')
            .files()
            .filter(({ path }) => path.includes('snapshot')),
        ).to.eql([]);

        await channels[0].close();
        const again = await sim.open(protocol.stack, { name: channels[0].name });
        expect((await rejection(again.connect(undefined, { restore: backup }))).message).to.include(
          'never overwrites',
        );
        expect(await counterAt(await join(sim, protocol.stack, channels[0].name)).get()).to.equal(65);
      },
      { runs: 1 },
    ),
  );
});
