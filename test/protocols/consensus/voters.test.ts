import { expect } from 'chai';
import {
  carries,
  consensusStack,
  counterAt,
  describeOnBoth,
  FIVE,
  headerOf,
  increment,
  joinAsLearner,
  leadersByTerm,
  protocol,
  quietCluster,
  snapshotting,
} from '../../support/consensus.js';
import { leaderFirst, recorded, rejection, simulated } from '../../support/sim.js';

const votersAt = (channel) => channel.status().voters.toSorted().join('');

/** Increments without pause until stopped. Resolves to how many it made, and the longest that one took. */
function load(sim, channel) {
  let running = true;
  const done = (async () => {
    let [count, longestMs] = [0, 0];
    for (; running; count++) {
      const start = sim.now;
      await counterAt(channel).add(1);
      longestMs = Math.max(longestMs, sim.now - start);
    }
    return { count, longestMs };
  })();
  return () => ((running = false), done);
}

describeOnBoth('changing the voters', () => {
  it(
    'denies a kind of request that the leader does not know',
    simulated(async (sim) => {
      const [, follower] = await quietCluster(sim);
      const request = { kind: 'demote', name: follower.name };
      const denial = await new Promise((resolve) => follower.service('consensus').request(request, resolve));
      expect(denial?.code).to.equal('CHANGE_REFUSED');
    }),
  );

  it(
    'replaces every founder, one at a time and under load',
    simulated(async (sim) => {
      const founders = await quietCluster(sim, snapshotting());
      await increment(founders[0], 100);
      const newcomers = [];
      for (const name of 'XYZ') newcomers.push(await joinAsLearner(sim, name, snapshotting()));
      expect(newcomers[0].status()).to.include({ role: 'learner', ready: true });
      const stop = load(sim, newcomers[0]);
      for (const [place, founder] of founders.entries()) {
        await founder.addVoter(newcomers[place].name);
        await newcomers[2].removeVoter(founder.name);
        expect(newcomers[2].status().voters).to.have.length(3).and.not.include(founder.name);
        await founder.close();
      }
      const { count, longestMs } = await stop();
      expect(longestMs).to.be.below(50);
      const restarted = await Promise.all(newcomers.map((channel) => sim.restart(channel)));
      expect([await counterAt(restarted[1]).get(), votersAt(restarted[1])]).to.eql([100 + count, 'XYZ']);
    }),
  );

  it(
    'promotes a learner only once it has caught up',
    simulated(async (sim) => {
      const [leader] = await quietCluster(sim);
      const learner = await joinAsLearner(sim, 'D');
      const release = sim.disk(learner).holdSyncs();
      await increment(leader, 5);
      await sim.sleep(300);
      const error = await rejection(leader.addVoter('D', { timeout: 1000 }));
      expect([error.message.includes('D to catch up'), votersAt(leader)]).to.eql([true, 'ABC']);
      release();
      await leader.addVoter('D');
      expect(votersAt(leader)).to.equal('ABCD');
    }),
  );

  it(
    'says what it waits for, or why it refuses',
    simulated(async (sim) => {
      const [leader, follower, other] = await quietCluster(sim);
      expect((await rejection(follower.addVoter('nobody', { timeout: 500 }))).message).to.include(
        'a member named nobody',
      );
      expect((await rejection(follower.transferLeadership('nobody'))).code).to.equal('CHANGE_REFUSED');
      sim.crash(other);
      await sim.sleep(10);
      expect((await rejection(leader.removeVoter(follower.name, { timeout: 500 }))).message).to.include(
        'a majority of',
      );
      await leader.removeVoter(other.name);
      await leader.removeVoter(leader.name);
      expect((await rejection(leader.removeVoter(follower.name))).message).to.include('last voter');
      expect([await counterAt(leader).add(1), leader.status().role]).to.eql([1, 'learner']);
    }),
  );

  it(
    'lets a cut-off leader remove none of its peers',
    simulated(async (sim) => {
      const [old, ...rest] = await quietCluster(sim);
      sim.isolate(old);
      const removals = rest.map(({ name }) => rejection(old.removeVoter(name, { timeout: 3000 })));
      const write = rejection(counterAt(old).add(100, { timeout: 3000 }));
      await Promise.all([...removals, write]);
      expect(old.status().voters).to.have.length.of.at.least(2);
      expect(await counterAt(rest[0]).get()).to.equal(0);
    }),
  );
});

describeOnBoth('handing the lead over', () => {
  it(
    'goes to the voter named, or to any other',
    simulated(async (sim) => {
      const [first, second, third] = await quietCluster(sim);
      await second.transferLeadership(third.name);
      expect(third.status().role).to.equal('leader');
      await first.transferLeadership();
      expect(first.status().leader).to.be.oneOf([first.name, second.name]);
    }),
  );

  it(
    'goes on serving when the successor does not take it',
    simulated(async (sim) => {
      const [leader, successor] = await quietCluster(sim);
      sim.intercept((packet) => carries(packet, 'timeoutNow'));
      expect((await rejection(leader.transferLeadership(successor.name, { timeout: 300 }))).code).to.equal(
        'OUTCOME_UNKNOWN',
      );
      expect([await counterAt(successor).add(1, { timeout: 1000 }), leader.status().role]).to.eql([
        1,
        'leader',
      ]);
    }),
  );

  it(
    'makes a rolling restart fail no call, and hardly delay one, even if no closed connection is noticed',
    simulated(async (sim) => {
      const voters = await quietCluster(sim, protocol.stack, FIVE);
      const client = await joinAsLearner(sim, 'client');
      const leaders = recorded(client, 'leader');
      const stop = load(sim, client);
      for (let round = 0; round < 5; round++) {
        const leader = sim.channel(client.status().leader);
        await leader.close();
        expect(client.status().leader, 'the leader, as soon as the old one has closed').not.to.be.oneOf([
          undefined,
          leader.name,
        ]);
        await (await sim.restart(leader)).ready();
      }
      const { count, longestMs } = await stop();
      expect([await counterAt(sim.channel(voters[0])).get(), longestMs < 20, leaders.length >= 5]).to.eql([
        count,
        true,
        true,
      ]);
    }),
  );

  for (const delayMs of [1200, 3000]) {
    it(
      `never lets a restarted member appoint itself while its link to the leader takes ${delayMs} ms`,
      simulated(async (sim) => {
        const [leader, restarting, other] = await quietCluster(
          sim,
          consensusStack({ election_timeout: 1000 }, { TCP: { relay: false } }),
        );
        const { term } = leader.status();
        const leaders = leadersByTerm(sim);
        const changes = [leader, other].map((channel) => recorded(channel, 'leader'));
        const lateFrom = new Set();
        const heal = sim.intercept((packet) => {
          if ([packet.from, packet.to].includes(other.name)) return false;
          void sim.sleep(delayMs).then(() => {
            if (headerOf(packet)) lateFrom.add(packet.from);
            packet.deliver();
          });
          return true;
        });
        // Over so slow a link, it joins the others' view only after the healing.
        const connected = sim.restart(restarting);
        await sim.sleep(10_000);
        expect([...lateFrom], 'those whose messages came late').to.have.members([
          leader.name,
          restarting.name,
        ]);
        heal();
        const back = await connected;
        // What is still under way now arrives after newer messages.
        await sim.sleep(delayMs);
        expect([(await leaderFirst(sim, [back, leader, other]))[0].name, changes]).to.eql([
          leader.name,
          [[], []],
        ]);
        expect(leaders).to.eql(new Map([[term, new Set([leader.name])]]));
        expect(await counterAt(back).add(1)).to.equal(1);
      }),
    );
  }

  it(
    'never lets a restarted member appoint itself while its link to the leader is cut',
    simulated(async (sim) => {
      const [leader, restarting, other] = await quietCluster(sim);
      const changes = recorded(other, 'leader');
      sim.partition([leader], [restarting]);
      const back = await sim.restart(restarting);
      await sim.sleep(3000);
      expect(back.status().role).not.to.equal('leader');
      sim.heal();
      expect([(await leaderFirst(sim, [back, leader, other]))[0], changes]).to.eql([leader, []]);
    }),
  );

  it(
    'has an old leader answer no read in the gap before it notices that it is cut off',
    simulated(async (sim) => {
      const [old, second, third] = await quietCluster(sim);
      sim.partition([old], [third]);
      await sim.sleep(2000);
      sim.partition([old], [second]);
      await counterAt(second).set(2);
      expect(old.status().role).to.equal('leader');
      expect((await rejection(counterAt(old).get({ timeout: 3000 }))).code).to.equal('TIMEOUT');
      expect(await counterAt(old).get({ local: true })).to.equal(0);
    }),
  );
});
