import { expect } from 'chai';
import { Status } from '../../lib/zookeeper/protocol/codes.js';
import { simulated } from '../support/sim.js';
import { all, catchUpBySnapshot, create, ensemble, get, remove, set, SYNC } from '../support/zk-sim.js';

const once = (scenario) => simulated(scenario, { runs: 1 });
const LONG = { timeoutMs: 40_000 };

describe('The memory of a ZooKeeper server', () => {
  it(
    'is limited by quotaExceeded, while new sessions, reads and deletes go on',
    once(async (sim) => {
      const [leader, follower] = await ensemble(sim, { 'quorate.maxStateSize': '1MiB' });
      const data = 'x'.repeat(300_000);
      const replies = await all(
        await leader.connect(),
        [...'abcd'].map((name) => create(`/${name}`, { data })),
      );
      expect(replies.map(({ status }) => status)).to.eql([0, 0, 0, Status.quotaExceeded]);
      const wire = await follower.connect();
      for (const request of [SYNC, get('/a'), set('/a', data), remove('/b'), create('/d', { data })])
        await wire.ok(request);
    }),
  );

  it(
    'holds one tree while a snapshot is restored, and reads wait for it',
    once(async (sim) => {
      const [leader, behind] = await ensemble(sim, { tickTime: 10_000, snapCount: 5 });
      const [writer, reader] = [await leader.connect(LONG), await behind.connect(LONG)];
      await writer.ok(create('/node', { data: 'old' }));
      await reader.ok(SYNC);
      const seen = new Set();
      const readUntilNew = async () => {
        while (!seen.has('new')) seen.add((await reader.ok(get('/node'))).data);
      };
      await Promise.all([
        readUntilNew(),
        catchUpBySnapshot(sim, behind, writer, () => writer.ok(set('/node', 'new'))),
      ]);
      expect([...seen]).to.eql(['old', 'new']);
    }),
  );
});
