import { expect } from 'chai';
import {
  carries,
  contestedTerms,
  counterAt,
  favour,
  joinAsLearner,
  leadersByTerm,
  quietCluster,
} from '../../support/consensus.js';
import { leaderFirst, simulated, tracked } from '../../support/sim.js';

const votersAt = (channel) => channel.status().voters.toSorted().join('');

describe('RAFT voters', () => {
  it(
    "starts no change before an entry of the leader's own term has committed, nor beside another",
    simulated(async (sim) => {
      const leaders = leadersByTerm(sim);
      const [a, b, c, d] = await quietCluster(sim, 'raft', [...'ABCD']);
      const [e, f] = [await joinAsLearner(sim, 'E'), await joinAsLearner(sim, 'F')];
      await sim.sleep(300);
      const onlyToE = sim.intercept(
        (packet) => packet.from === a.name && packet.to !== 'E' && carries(packet, 'append'),
      );
      for (const name of 'EF') tracked(a.addVoter(name, { timeout: 150 }));
      await sim.sleep(200);
      expect(votersAt(e)).to.equal('ABCDE');
      sim.partition([a, e], [b, c, d, f]);
      onlyToE();

      const stop = favour(sim, b);
      const noCommit = sim.intercept(
        (packet) => packet.from === b.name && packet.to === d.name && carries(packet, 'append'),
      );
      const adding = tracked(b.addVoter('F'));
      await sim.sleep(3000);
      expect([b.status().role, votersAt(b)]).to.eql(['leader', 'ABCD']);
      noCommit();
      stop();
      await sim.until(() => adding.settled);
      sim.heal();
      await leaderFirst(sim, [a, b, c, d, e, f]);
      await counterAt(a).add(1);
      expect([a, e].map(votersAt)).to.eql(['ABCDF', 'ABCDF']);
      expect(contestedTerms(leaders)).to.eql([]);
    }),
  );

  it(
    'gets the vote of a member that does not know of its promotion, and that never campaigns',
    simulated(async (sim) => {
      const [a, b] = await quietCluster(sim, 'raft', ['A', 'B']);
      const c = await joinAsLearner(sim, 'C');
      await sim.sleep(300);
      let campaigned = false;
      sim.intercept((packet) => {
        campaigned ||= packet.from === 'C' && carries(packet, 'requestVote');
        return packet.from === a.name && packet.to === 'C' && carries(packet, 'append');
      });
      await a.addVoter('C');
      expect(c.status().role).to.equal('learner');
      sim.crash(a);
      expect([await counterAt(b).add(1), b.status().role, campaigned]).to.eql([1, 'leader', false]);
    }),
  );

  it(
    'elects a leader if the old one dies when only the member that it was removing has heard from it',
    simulated(async (sim) => {
      const [leader, removed, ...others] = await quietCluster(sim, 'raft', [...'ABCD']);
      sim.intercept(
        (packet) => packet.from === leader.name && packet.to !== removed.name && carries(packet, 'append'),
      );
      tracked(leader.removeVoter(removed.name));
      await sim.sleep(50);
      expect(votersAt(leader)).to.not.include(removed.name);
      sim.crash(leader);
      expect(await counterAt(others[0]).add(1, { timeout: 5000 })).to.equal(1);
    }),
  );
});
