import { expect } from 'chai';
import { Lock } from '../../../lib/index.js';
import {
  counterAt,
  describeOnBoth,
  FIVE,
  increment,
  protocol,
  quietCluster,
} from '../../support/consensus.js';
import { removeFile } from '../../support/disks.js';
import { join, leaderFirst, logged, recorded, rejection, simulated } from '../../support/sim.js';

const tokenAt = (channel) => new Lock(channel, 'l').run(({ token }) => token);
const meeting = (scenario) => simulated(scenario, { errors: /Two clusters named/ });

/** Starts a cluster on machines of its own, which finds only those until `introduce`. */
async function side(sim, label, names) {
  const hosts = [...names].map((name) => `${label} ${name}`);
  sim.dns.set(
    label,
    hosts.map((host) => sim.ipOf(host)),
  );
  const properties = {
    bind_addr: 'site_local',
    allow_insecure: true,
    members: [...names],
    hosts: `${label}:7800`,
  };
  const channels = await Promise.all(
    [...names].map((name, place) => join(sim, protocol.stack, name, { host: hosts[place], properties })),
  );
  await Promise.all(channels.map((channel) => channel.ready()));
  return { channels, hosts, errors: channels.map((channel) => recorded(channel, 'error')) };
}

const introduce = (sim) => sim.dns.set('new', [...sim.dns.get('new'), ...sim.dns.get('old')]);
const haveStopped = (sim, { errors }) =>
  sim.until(() => errors.every(([error]) => error?.code === 'RIVAL_CLUSTER'), { timeout: 7000 });

describeOnBoth('two clusters of one name', () => {
  for (const names of ['XYZ', 'ABC', 'A']) {
    it(
      `leave the serving to the older, whose tokens rise above those of the younger ${names}`,
      meeting(async (sim) => {
        const older = await side(sim, 'old', 'ABC');
        await counterAt(older.channels[0]).set(1);
        const younger = await side(sim, 'new', names);
        await counterAt(younger.channels[0]).set(2);
        const token = await tokenAt(younger.channels[0]);
        introduce(sim);
        await haveStopped(sim, younger);
        expect([await counterAt(older.channels[1]).get(), older.errors.flat()]).to.eql([1, []]);
        expect((await tokenAt(older.channels[1])) > token).to.be.true;
      }),
    );
  }

  it(
    'keep the one that lost from serving after a restart, and keep its data',
    meeting(async (sim) => {
      const older = await side(sim, 'old', 'A');
      await counterAt(older.channels[0]).set(1);
      const younger = await side(sim, 'new', 'X');
      await counterAt(younger.channels[0]).set(2);
      introduce(sim);
      await haveStopped(sim, younger);
      await older.channels[0].close();
      expect((await rejection(sim.restart('new X'))).message).to.match(
        /goes on because it is older.*"stopped"/,
      );
      await removeFile(sim, 'new X', /stopped$/);
      expect(await counterAt((await side(sim, 'new', 'X')).channels[0]).get()).to.equal(2);
    }),
  );

  it(
    'never keep an empty one at the cost of one with data, however old it is',
    meeting(async (sim) => {
      const empty = await side(sim, 'old', 'A');
      const used = await side(sim, 'new', 'X');
      await counterAt(used.channels[0]).set(2);
      introduce(sim);
      await haveStopped(sim, empty);
      expect(await counterAt(used.channels[0]).get()).to.equal(2);
    }),
  );

  it(
    'do not take a newcomer whose clock is behind for the older',
    meeting(async (sim) => {
      const older = await side(sim, 'old', 'A');
      await counterAt(older.channels[0]).set(1);
      await sim.sleep(20_000);
      const starting = side(sim, 'new', 'X');
      sim.stepWallClock('new X', -86_400_000);
      const younger = await starting;
      await counterAt(younger.channels[0]).set(2);
      introduce(sim);
      await haveStopped(sim, younger);
      expect(await counterAt(older.channels[0]).get()).to.equal(1);
    }),
  );

  it(
    'are not stopped by a member that is left over from an older one, which keeps its data',
    simulated(async (sim) => {
      const [survivor, ...lost] = await quietCluster(sim);
      await counterAt(survivor).set(7);
      await survivor.close();
      for (const channel of lost) sim.disk(channel).wipe(sim.crash(channel));
      const [fresh] = await Promise.all(lost.map((channel) => sim.restart(channel)));
      await fresh.foundCluster();
      await increment(fresh, 20);

      const returned = await sim.restart(survivor);
      expect((await rejection(returned.ready({ timeout: 5000 }))).code).to.equal('TIMEOUT');
      expect([await counterAt(fresh).get(), await counterAt(returned).get({ local: true })]).to.eql([20, 7]);
      expect(logged(sim)).to.include('founded apart');
    }),
  );

  it(
    'raise the tokens of the winner even if only its leader met the loser, and was cut off then',
    meeting(async (sim) => {
      const older = await side(sim, 'old', 'ABC');
      const [leader, follower] = await leaderFirst(sim, older.channels);
      await counterAt(leader).set(1);
      const younger = await side(sim, 'new', 'X');
      const token = await tokenAt(younger.channels[0]);
      sim.partition([`old ${leader.name}`], older.hosts);
      sim.partition(
        ['new X'],
        older.hosts.filter((host) => host !== `old ${leader.name}`),
      );
      introduce(sim);
      await sim.sleep(6000);
      await younger.channels[0].close();
      sim.heal();
      await sim.sleep(3000);
      expect((await tokenAt(follower)) > token).to.be.true;
    }),
  );

  it(
    'count the age of a forced cluster from that of the one it was forced out of',
    meeting(async (sim) => {
      const older = await side(sim, 'old', 'AB');
      await counterAt(older.channels[0]).set(1);
      const younger = await side(sim, 'new', 'X');
      await counterAt(younger.channels[0]).set(2);
      sim.crash('old B');
      await sim.sleep(2000);
      await older.channels[0].forceQuorum({ acceptDataLoss: true });
      introduce(sim);
      await haveStopped(sim, younger);
      expect(await counterAt(older.channels[0]).get()).to.equal(1);
    }),
  );

  for (const [when, writes, winner] of [
    ['has taken no write', 0, 'majority'],
    ['has taken writes', 3, 'forced member'],
  ]) {
    it(
      `leave it to the ${winner} if a minority was forced by mistake, and ${when}`,
      meeting(async (sim) => {
        const [leader, follower, forced] = await quietCluster(sim);
        sim.isolate(forced);
        await increment(leader, 5);
        await forced.forceQuorum({ acceptDataLoss: true });
        await increment(forced, writes);
        // What it has taken must also be known from a snapshot.
        await forced.backup().toArray();
        const back = await sim.restart(forced);
        await back.ready();
        const [staying, losing] = writes ? [back, [leader, follower]] : [follower, [back]];
        const errors = losing.map((channel) => recorded(channel, 'error'));
        sim.heal();
        await haveStopped(sim, { errors });
        expect(await counterAt(staying).get()).to.equal(writes || 5);
      }),
    );
  }

  it(
    'tell a forced member that has lost, and has no leader, how to join the other',
    simulated(async (sim) => {
      const [leader, ...rest] = await quietCluster(sim, protocol.stack, FIVE);
      const [forced, gone] = rest.splice(2);
      sim.partition([leader, ...rest], [forced, gone]);
      await increment(leader, 5);
      await sim.sleep(3000);
      await forced.forceQuorum({ acceptDataLoss: true });
      await sim.sleep(1000);
      sim.crash(gone);
      await sim.sleep(3000);
      sim.heal();
      await sim.sleep(10_000);
      expect(forced.status().whyNotReady)
        .to.match(/has taken writes since the forced recovery.*empty its data directory/)
        .and.not.include('forceQuorum');

      sim.disk(forced).wipe(sim.crash(forced));
      expect(await counterAt(await sim.restart(forced)).get()).to.equal(5);
    }),
  );
});
