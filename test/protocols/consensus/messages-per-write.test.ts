import { expect } from 'chai';
import { carries, describeOnBoth, increment, quietCluster } from '../../support/consensus.js';
import { simulated } from '../../support/sim.js';

describeOnBoth('writes that follow one another', () => {
  it(
    'take one message to each follower, which also tells of the last commit',
    simulated(async (sim) => {
      const [leader, follower] = await quietCluster(sim);
      sim.network.delayMs = [1, 1];
      await increment(leader, 1);
      const sent = [];
      sim.intercept((packet) => {
        if (packet.to === follower.name && carries(packet, 'entries')) sent.push(packet);
      });
      await increment(leader, 20);
      expect(sent).to.have.length(20);

      await sim.sleep(2);
      expect(follower.status().commitIndex).to.equal(leader.status().commitIndex);
    }),
  );
});
