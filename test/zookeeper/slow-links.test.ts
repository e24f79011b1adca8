import { expect } from 'chai';
import { describeOnBoth } from '../support/consensus.js';
import { setRoundTrip } from '../support/networks.js';
import { simulated } from '../support/sim.js';
import { clientEnv, create, ensemble, settled } from '../support/zk-sim.js';
import { ZkWire } from '../support/zk-wire.js';

describeOnBoth('a ZooKeeper server on a slow link', () => {
  it(
    'gives a session whose first command fails its precondition, and still drops a silent connection after 10 s',
    simulated(
      async (sim) => {
        const servers = await ensemble(sim);
        setRoundTrip(sim, 2400);
        // With no write for so long, the next one fails its precondition.
        await sim.sleep(40_000);
        const [, follower] = await settled(sim, servers);
        const silent = new ZkWire(follower.address, { env: await clientEnv(sim) });
        const wire = await follower.connect({ timeoutMs: 40_000 });
        expect(wire.session).to.include({ timeoutMs: 40_000 });
        await sim.until(() => silent.isClosed, { timeout: 2000 });
        await wire.ok(create('/a'));
      },
      { runs: 1 },
    ),
  );
});
