import { expect } from 'chai';
import { consensusStack, counterAt, increment, quietCluster } from '../../support/consensus.js';
import { simulated } from '../../support/sim.js';

/** A follower whose leader outlasts all that these tests do, and the batches that it has sent. */
async function follower(sim) {
  const [, channel] = await quietCluster(sim, consensusStack({ election_timeout: '6s' }));
  // UNICAST repeats a message under the same number.
  const batches = new Set();
  sim.intercept((packet) => {
    if (packet.from === channel.name && packet.header('REPLICA')?.type === 'forward')
      batches.add(packet.header('UNICAST').seq);
  });
  return { channel, batches };
}

describe('the resend of commands', () => {
  it(
    'adapts to a round trip of 2 s, and is quick again once the link is',
    simulated(async (sim) => {
      const { channel, batches } = await follower(sim);
      const { delayMs } = sim.network;
      sim.network.delayMs = [1000, 1000];
      await increment(channel, 1);
      batches.clear();
      await increment(channel, 10);
      expect(batches.size).to.equal(10);

      sim.network.delayMs = delayMs;
      await sim.sleep(3000);
      await increment(channel, 1);
      await sim.sleep(500);
      batches.clear();
      sim.intercept((packet) => packet.to === channel.name && packet.header('RAFT')?.type === 'append');
      void counterAt(channel)
        .add(1, { timeout: 1500 })
        .catch(() => {});
      await sim.sleep(1500);
      expect(batches.size).to.equal(2);
    }),
  );

  it(
    'counts time on the clock while the event loop is blocked for 1.8 s at a time',
    simulated(async (sim) => {
      const { channel, batches } = await follower(sim);
      sim.intercept((packet) => packet.to === channel.name && packet.header('RAFT')?.type === 'append');
      void counterAt(channel)
        .add(1, { timeout: 4000 })
        .catch(() => {});
      await sim.sleep(1);
      const sentAfterStalls = [];
      for (let stall = 0; stall < 2; stall++) {
        sim.stall(channel, 1800);
        await sim.sleep(1801);
        sentAfterStalls.push(batches.size);
      }
      // After the first, the answer may well be waiting to be read.
      expect(sentAfterStalls).to.eql([1, 2]);
    }),
  );
});
