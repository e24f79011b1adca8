import { expect } from 'chai';
import { join, simulated } from '../support/sim.js';

describe('status().whyNotReady', () => {
  it(
    'follows a member from open to close',
    simulated(async (sim) => {
      const hosts = ['127.0.0.1:7800', '127.0.0.1:7801', '127.0.0.1:7802'];
      const a = await sim.open('raft', { name: 'A', properties: { hosts } });
      expect(a.status().whyNotReady).to.include('connect()');
      await a.connect();
      await sim.sleep(1000);
      expect(a.status().whyNotReady)
        .to.include('all of A, B, C are present and empty. Not found: B, C.')
        .and.include(
          '2 addresses of peers but cannot reach them at 127.0.0.1:7801, 127.0.0.1:7802 (nothing listens there)',
        );
      for (const name of 'BC') await join(sim, 'raft', name, { properties: { hosts } });
      await a.ready();
      expect(a.status().whyNotReady).to.equal(undefined);
      await a.close();
      expect(a.status().whyNotReady).to.include('closed');
    }),
  );

  it(
    'tells a silent peer from one with another secret or cluster',
    simulated(
      async (sim) => {
        const start = async (name, cluster, secret) => {
          const channel = await sim.open('elastic', { name, properties: { min_members: 2, secret } });
          await channel.connect(cluster);
          return channel;
        };
        const secret = 'the secret of this cluster';
        await start('X', 'shop', 'a secret of some other cluster');
        await start('Y', 'mail', secret);
        await start('Z', 'shop', secret);
        sim.partition(['A'], ['Z']);
        const a = await start('A', 'shop', secret);
        await sim.sleep(5000);
        expect(a.status().whyNotReady)
          .to.include('1 of min_members=2')
          .and.match(/7800 \(its secret differs/)
          .and.match(/7801 \(a member of another cluster/)
          .and.match(/7802 \(no answer/);
      },
      { runs: 1 },
    ),
  );
});
