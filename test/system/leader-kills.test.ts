import { expect } from 'chai';
import { DemoCluster, NAMES } from '../../dist/lib/cli/demo/cluster.js';
import { sandbox } from '../support/processes.js';
import { stackWith } from '../support/stacks.js';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

describe('three real processes', () => {
  const { directory } = sandbox();
  let cluster;
  afterEach(() => cluster.dispose());

  function withShortLog() {
    const file = join(directory(), 'stack.json');
    writeFileSync(
      file,
      JSON.stringify(stackWith('raft', { RAFT: { max_log_size: '20K', segment_size: '50K' } })),
    );
    return file;
  }

  for (const [variant, stack] of [
    ['stacks/raft.xml', () => 'raft'],
    ['frequent snapshots', withShortLog],
    ['stacks/zab.xml', () => 'zab'],
  ]) {
    it(`fail no call over five leader kills, and keep all through a kill of all three (${variant})`, async () => {
      cluster = new DemoCluster(stack());
      await cluster.start(...NAMES);
      for (let kill = 0; kill < 5; kill++) {
        const { leader } = await cluster.settle();
        const follower = NAMES.filter((name) => name !== leader)[kill % 2];
        await cluster.member(follower).call('startOrders', 50);
        await cluster.waitForMoreOrders(follower, 300);
        await cluster.kill(leader);
        await cluster.waitForMoreOrders(follower, 300);
        await cluster.start(leader);
        await cluster.stopOrders(follower);
      }
      const total = await cluster.audit();
      expect(total).to.be.at.least(3000);

      await cluster.kill(...NAMES);
      await cluster.start(...NAMES);
      expect(await cluster.audit()).to.equal(total);
    });
  }
});
