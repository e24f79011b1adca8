import { expect } from 'chai';
import { carries, counterAt, favour, FIVE, quietCluster } from '../../support/consensus.js';
import { leaderFirst, simulated } from '../../support/sim.js';

const termOf = (channel) => channel.status().term;

describe('RAFT elections', () => {
  it(
    'does not act on messages of an older term',
    simulated(async (sim) => {
      const [old, ...rest] = await quietCluster(sim);
      const held = [];
      const stop = sim.intercept(
        (packet) =>
          packet.from === old.name && carries(packet, 'append', 'heartbeat') && held.push(packet) > 0,
      );
      const noResend = sim.intercept((packet) => packet.header('REPLICA') !== undefined);
      const write = counterAt(old).add(1);
      const [leader, follower] = await leaderFirst(sim, rest);
      await sim.sleep(200);
      const before = [leader.status(), follower.status()];
      for (const packet of held) packet.deliver();
      await sim.sleep(200);
      expect([leader.status(), follower.status()]).to.eql(before);
      stop();
      noResend();
      expect(await write).to.equal(1);
      expect(await counterAt(follower).get()).to.equal(1);
    }),
  );

  it(
    'lets no vote leave before it is on disk, and never votes twice in a term',
    simulated(
      async (sim) => {
        const [leader, candidate, voter] = await quietCluster(sim);
        const votes = [];
        sim.intercept((packet) => {
          const { type, granted, round, from } = packet.header('RAFT') ?? {};
          if (packet.from === voter.name && type === 'vote' && granted && round === 0)
            votes.push([from.term, packet.to]);
        });
        const stop = favour(sim, candidate);
        const release = sim.disk(voter).holdSyncs();
        sim.crash(leader);
        await sim.until(() => termOf(voter) > 1);
        await sim.sleep(50);
        expect(votes).to.eql([]);

        // Either the vote is lost with the power, or it has left and binds the voter after its restart.
        const voteLeaves = sim.random.chance(0.5);
        sim.intercept((packet) => packet.from === candidate.name && carries(packet, 'append', 'heartbeat'));
        if (voteLeaves) await Promise.all([release(), sim.sleep(50)]);
        sim.crash(voter);
        sim.crash(candidate);
        release();
        stop();
        favour(sim, leader);
        await leaderFirst(sim, await Promise.all([sim.restart(voter), sim.restart(leader)]));
        expect(votes.map(([, to]) => to)).to.eql(voteLeaves ? [candidate.name, leader.name] : [leader.name]);
        expect(new Set(votes.map(([term]) => term)).size).to.equal(votes.length);
      },
      { runs: 8 },
    ),
  );

  it(
    "keeps to a fork's leader, whose entries it lacks so far, when the parent has a leader in the same term",
    simulated(
      async (sim) => {
        const [old, ...rest] = await quietCluster(sim, 'raft', FIVE);
        const forked = rest.splice(2);
        await counterAt(old).add(1);
        await sim.sleep(200);
        sim.partition([old, ...rest], forked);
        await sim.sleep(5000);
        const release = sim.intercept(
          (packet) => forked.some(({ name }) => name === packet.from) && carries(packet, 'append'),
        );
        const forcing = forked[0].forceQuorum({ acceptDataLoss: true });
        await sim.until(() => forked.every((channel) => channel.status().leader));
        const { leader, term } = forked[0].status();
        const follower = forked.find(({ name }) => name !== leader);
        await old.transferLeadership(rest[0].name);
        expect(termOf(rest[0])).to.equal(term);

        const refusals = [];
        sim.intercept((packet) => {
          if (packet.from === follower.name && carries(packet, 'refusal')) refusals.push(packet.to);
        });
        sim.heal();
        await sim.until(() => refusals.includes(rest[0].name));
        expect(follower.status()).to.include({ leader, term });
        release();
        await forcing;
        expect(await counterAt(follower).add(1)).to.equal(2);
      },
      // The parent stops as soon as discovery shows it the fork.
      { errors: /forced to go on without this one/ },
    ),
  );
});
