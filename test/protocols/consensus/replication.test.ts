import { expect } from 'chai';
import { Lock, ReplicatedMap } from '../../../lib/index.js';
import {
  carries,
  consensusStack,
  counterAt,
  describeOnBoth,
  headerOf,
  increment,
  joinAsLearner,
  protocol,
  quietCluster,
  snapshotting,
} from '../../support/consensus.js';
import { leaderFirst, logged, recorded, rejection, simulated, tracked } from '../../support/sim.js';

describeOnBoth('replication', () => {
  it(
    "makes a turn's commands one write, one sync and one message per follower",
    simulated(async (sim) => {
      const [leader] = await quietCluster(sim);
      await increment(leader, 1);
      await sim.sleep(200);
      const { writes, syncs } = sim.disk(leader);
      let appends = 0;
      sim.intercept(
        (packet) => carries(packet, 'entries') && headerOf(packet).batches?.length > 0 && void appends++,
      );
      await Promise.all(Array.from({ length: 1000 }, () => counterAt(leader).add(1)));
      await sim.sleep(10);
      expect([sim.disk(leader).writes - writes, sim.disk(leader).syncs - syncs, appends]).to.eql([1, 1, 2]);
    }),
  );

  it(
    'sends further entries without waiting for the last to be acknowledged',
    simulated(async (sim) => {
      const [leader] = await quietCluster(sim);
      sim.network.delayMs = [20, 20];
      const start = sim.now;
      const writes = [];
      while (writes.length < 20) await sim.sleep(1, writes.push(counterAt(leader).add(1)));
      await Promise.all(writes);
      expect(sim.now - start).to.be.below(20 + 2 * 20 + 5);
    }),
  );

  it(
    "commits on any majority's disks, with or without the leader's, and on no fewer",
    simulated(async (sim) => {
      const [leader, follower] = await quietCluster(sim);
      sim.disk(leader).holdSyncs();
      expect(await counterAt(leader).add(1, { timeout: 10 })).to.equal(1);
      const release = sim.disk(follower).holdSyncs();
      const write = tracked(counterAt(leader).add(1));
      await sim.sleep(2000);
      expect(write.settled).to.be.false;
      release();
      await sim.sleep(10);
      expect(write.value).to.equal(2);
    }),
  );

  it(
    'acknowledges nothing on a single member before its fsync',
    simulated(async (sim) => {
      const [only] = await quietCluster(sim, protocol.stack, ['A']);
      await increment(only, 1);
      const release = sim.disk(only).holdSyncs();
      const write = tracked(counterAt(only).add(1));
      await sim.sleep(1000);
      expect(write.settled).to.be.false;
      sim.crash(only);
      release();
      expect(await counterAt(await sim.restart(only)).get()).to.be.oneOf([1, 2]);
      expect(write.error.code).to.equal('OUTCOME_UNKNOWN');
    }),
  );

  it(
    'reads without writing to the log or the disk',
    simulated(async (sim) => {
      const channels = await quietCluster(sim);
      const footprint = () =>
        channels.map((channel) => [channel.status().commitIndex, sim.disk(channel).writes]);
      const before = footprint();
      for (const channel of channels) expect(await counterAt(channel).get()).to.equal(0);
      expect(footprint()).to.eql(before);
    }),
  );

  for (const variant of ['its leader dies', 'all restart']) {
    it(
      `reads an acknowledged write whose commit no follower had heard of when ${variant}`,
      simulated(async (sim) => {
        const [leader, ...followers] = await quietCluster(sim);
        const index = leader.status().commitIndex;
        const zxid = BigInt(leader.status().zxid ?? 0);
        const isNews = (commit) => commit > index || commit?.counter > zxid % 2n ** 32n;
        const stop = sim.intercept((packet) => isNews(headerOf(packet)?.commit));
        await counterAt(leader).set(1);
        sim.crash(leader);
        stop();
        expect(followers.map((channel) => channel.status().commitIndex)).to.eql([index, index]);

        // The new leader's heartbeats are answered, but its first entry is slow to commit.
        const slow = sim.intercept(
          (packet) =>
            carries(packet, 'ack') &&
            !(headerOf(packet).match === 0 || (carries(packet, 'pong') && !headerOf(packet).isSynced)),
        );
        // A power cut could tear a write, and then the two would rightly wait for the third.
        const kill = (channel) => (sim.crash(channel, { keepUnsynced: true }), channel);
        const members =
          variant === 'all restart'
            ? await Promise.all(followers.map(kill).map((f) => sim.restart(f)))
            : followers;
        const reads = Promise.all(members.map((channel) => counterAt(channel).get()));
        await sim.sleep(500);
        slow();
        expect(await reads).to.eql([1, 1]);
      }),
    );
  }

  it(
    'removes what a cut-off leader alone had logged, from its disk too',
    simulated(async (sim) => {
      const [old, ...rest] = await quietCluster(sim);
      sim.isolate(old);
      const stranded = rejection(counterAt(old).add(100));
      await increment(rest[0], 3);
      sim.crash(old, { keepUnsynced: true });
      expect((await stranded).code).to.equal('OUTCOME_UNKNOWN');
      const back = await sim.restart(old);
      for (const channel of rest) await sim.restart(channel);
      sim.heal();
      expect(await counterAt(back).get()).to.equal(3);
      expect(await counterAt(await sim.restart(old)).get()).to.equal(3);
    }),
  );

  it(
    'sends a snapshot unprompted to a follower whose full window was lost and compacted away',
    simulated(async (sim) => {
      const [leader, slow] = await quietCluster(sim, snapshotting({ UNICAST: { window_size: 2000 } }));
      const stop = sim.intercept((packet) => packet.to === slow.name && packet.lane === 'link');
      await increment(leader, 200);
      expect(leader.status().snapshotIndex).to.be.above(slow.status().commitIndex + 100);
      await sim.sleep(sim.random.pick([10, 7000]));
      stop();
      await sim.until(() => slow.status().appliedIndex === leader.status().commitIndex, { timeout: 1000 });
      expect(sim.logs.filter(({ message }) => message.startsWith('Installed'))).to.have.length(1);
      expect(await counterAt(slow).add(1)).to.equal(201);
    }),
  );

  it(
    'keeps disk use bounded, and restarts from the snapshot',
    simulated(async (sim) => {
      const channels = await quietCluster(sim, snapshotting());
      await increment(channels[1], 1000);
      await sim.sleep(100);
      for (const channel of channels) {
        expect(
          sim
            .disk(channel)
            .files()
            .reduce((sum, { size }) => sum + size, 0),
        ).to.be.below(12_000);
        sim.crash(channel);
      }
      const restarted = await Promise.all(channels.map((channel) => sim.restart(channel)));
      expect(await counterAt(restarted[0]).get()).to.equal(1000);
    }),
  );

  it(
    'ships a snapshot of many megabytes over a lossy network',
    simulated(
      async (sim) => {
        const [leader, away] = await quietCluster(sim, consensusStack({ max_log_size: '1M' }));
        sim.crash(away);
        const value = (key) => String(key).repeat(700_000);
        for (let key = 0; key < 10; key++) await new ReplicatedMap(leader, 'big').set(`${key}`, value(key));
        sim.network.loss = 0.05;
        const back = await sim.restart(away);
        const entries = await new ReplicatedMap(back, 'big').entries();
        expect(entries.filter(([key, stored]) => stored === value(key))).to.have.length(10);
        expect(sim.logs.some(({ message }) => message.startsWith('Installed'))).to.be.true;
      },
      { runs: 2 },
    ),
  );

  it(
    'stops a member whose fsync fails, and goes on without it',
    simulated(
      async (sim) => {
        const [leader, ...rest] = await quietCluster(sim);
        const errors = recorded(leader, 'error');
        sim.disk(leader).failSyncs = true;
        await increment(rest[0], 5);
        expect(errors.map(({ code }) => code)).to.eql(['DISK_FAILED']);
        expect((await rejection(counterAt(leader).get())).cause).to.equal(errors[0]);
        expect(await counterAt((await leaderFirst(sim, rest))[1]).get()).to.equal(5);
        expect(sim.handles(leader)).to.equal(0);
      },
      { errors: /member stopped/ },
    ),
  );

  it(
    'repairs a log with a flipped bit, and names the file',
    simulated(async (sim) => {
      const [leader, damaged] = await quietCluster(sim);
      await increment(leader, 50);
      await damaged.close();
      const { path } = sim
        .disk(damaged)
        .files()
        .find((file) => file.path.includes('log-'));
      sim.disk(damaged).flipBit(path, 1000);
      expect(await counterAt(await sim.restart(damaged)).get()).to.equal(50);
      expect(logged(sim)).to.include(path.split('/').at(-1));
    }),
  );

  it(
    'discards a conflicting suffix, voters and all, for a snapshot that ends inside it',
    simulated(async (sim) => {
      const [old, ...rest] = await quietCluster(sim, snapshotting());
      const learner = await joinAsLearner(sim, 'D', snapshotting());
      const stop = sim.intercept((packet) => packet.from === old.name && packet.lane === 'link');
      tracked(old.addVoter('D', { timeout: 100 }));
      await sim.until(() => old.status().voters.includes('D'));
      for (let call = 0; call < 300; call++) tracked(counterAt(old).add(1000, { timeout: 100 }));
      await sim.sleep(5);
      sim.isolate(old);
      await learner.close();
      await increment(rest[0], 100);
      sim.crash(old, { keepUnsynced: true });
      stop();
      sim.heal();
      const back = await sim.restart(old);
      expect(await counterAt(back).add(1)).to.equal(101);
      expect(back.status().voters).to.eql(['A', 'B', 'C']);
      expect(
        sim.logs.filter(
          ({ message, fields }) => message.startsWith('Installed') && fields.member === old.name,
        ),
      ).to.have.length(1);
    }),
  );

  it(
    'keeps the last snapshot and the log while snapshots find the disk full',
    simulated(
      async (sim) => {
        const [only] = await quietCluster(sim, snapshotting(), ['A']);
        await increment(only, 50);
        // A snapshot may still be under way.
        await sim.sleep(100);
        const { snapshotIndex } = only.status();
        sim.disk(only).beforeChange = ({ type, path }) => {
          if (type === 'write' && path.includes('snapshot'))
            throw Object.assign(new Error('ENOSPC: no space left on device'), { code: 'ENOSPC' });
        };
        await increment(only, 100);
        expect(
          sim.logs.filter(({ message }) => message.includes('no space left')),
        ).to.have.length.of.at.least(3);
        const back = await sim.restart(only);
        expect(back.status().snapshotIndex).to.equal(snapshotIndex);
        expect(await counterAt(back).get()).to.equal(150);
      },
      { errors: /Could not save a snapshot/ },
    ),
  );

  it(
    'stops when the log finds the disk full, says so, and has lost nothing once there is room',
    simulated(
      async (sim) => {
        const [only] = await quietCluster(sim, snapshotting(), ['A']);
        const errors = recorded(only, 'error');
        const map = new ReplicatedMap(only, 'm');
        sim.disk(only).capacityBytes = 30_000;
        let acknowledged = 0;
        while (
          await map.set(`${acknowledged}`, 'x'.repeat(500)).then(
            () => true,
            () => false,
          )
        )
          acknowledged++;
        expect([errors[0].code, /ENOSPC|full|space/.test(errors[0].message)]).to.eql(['DISK_FAILED', true]);
        sim.disk(only).capacityBytes = Infinity;
        expect(await new ReplicatedMap(await sim.restart(only), 'm').size())
          .to.be.within(acknowledged, acknowledged + 1)
          .and.above(10);
      },
      { errors: /space/ },
    ),
  );

  it(
    'keeps leader and leases while a snapshot takes many seconds',
    simulated(async (sim) => {
      const channels = await quietCluster(sim, snapshotting());
      const { term } = channels[0].status();
      const signal = await new Promise((resolve) =>
        tracked(new Lock(channels[1], 'l').run((grant) => (resolve(grant.signal), sim.sleep(60_000)))),
      );
      const releases = channels.map((channel) => sim.disk(channel).holdSyncs(/snapshot/));
      const writes = tracked(increment(channels[2], 50));
      await sim.sleep(25_000);
      expect([writes.settled, signal.aborted]).to.eql([true, false]);
      for (const release of releases) release();
      await sim.until(() => channels.every((channel) => channel.status().snapshotIndex > 0));
      expect([writes.error, signal.aborted, channels[0].status().term]).to.eql([undefined, false, term]);
    }),
  );
});
