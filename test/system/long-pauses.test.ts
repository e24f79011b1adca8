import { expect } from 'chai';
import { describeOnZab } from '../support/consensus.js';
import { startWithLearners } from '../support/large-groups.js';
import { simulated } from '../support/sim.js';

describeOnZab('learners whose pause is longer than the election timeout', () => {
  it(
    'keep a leader that they have just joined',
    simulated(
      async (sim) => {
        // The pause is 1 s.
        const options = { heartbeat_interval: 200, election_timeout: 600 };
        const { leader, learners } = await startWithLearners(sim, 51, options);
        for (const end = sim.now + 3000; sim.now < end; await sim.sleep(100))
          expect(learners.filter((one) => one.status().leader !== leader.name)).to.have.length(0);
      },
      { runs: 1 },
    ),
  );
});
