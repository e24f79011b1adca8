import { expect } from 'chai';
import { deleteObject } from '../../lib/objects/index.js';
import { ObjectMachine, objects as objectsBlock } from '../../lib/objects/machine.js';
import { consensusStack, quietCluster } from '../support/consensus.js';
import { Replicas } from '../support/objects.js';
import { simulated } from '../support/sim.js';

async function service(sim, stack) {
  const channels = await quietCluster(sim, stack);
  const replicas = new Replicas(sim);
  for (const channel of channels) replicas.host(channel);
  await sim.sleep(100);
  return { channels, replicas };
}

describe('The memory of an object service', () => {
  it(
    'is limited by status 507, which uses up no handle',
    simulated(
      async (sim) => {
        const { channels, replicas } = await service(
          sim,
          consensusStack({}, { REPLICA: { max_state_size: '1MiB' } }),
        );
        const write = (handle, text) => replicas.post(channels[1], 'x/write', { handle, params: [text] });
        const text = 'x'.repeat(600_000);
        expect(await write(0, text)).to.include({ status: 'OK' });
        expect(await write(1, text)).to.nested.include({
          http: 507,
          status: 'REFUSED',
          'error.code': 'STATE_FULL',
        });
        expect(await write(1, 'short')).to.include({ status: 'OK', newHandle: 2 });
      },
      { runs: 1 },
    ),
  );

  it(
    'is freed for a snapshot, and the replica sends clients elsewhere meanwhile',
    simulated(
      async (sim) => {
        const { channels, replicas } = await service(sim);
        const [leader, behind] = channels;
        await replicas.post(leader, 'x/write', { handle: 0, params: ['line'] });
        await sim.sleep(100);
        const read = () => replicas.post(behind, 'x/length', { clientId: 'new', handle: 0 });
        expect(await read()).to.include({ result: 1 });
        const old = behind.block(objectsBlock).local();
        new ObjectMachine().takeOver(old);
        const { status, alternatives } = await read();
        expect([old.heldBytes, status, alternatives.length]).to.eql([0, 'UNABLE', 2]);
      },
      { runs: 1 },
    ),
  );

  it(
    'forgets old replies before they fill a small state',
    simulated(
      async (sim) => {
        const [channel] = await sim.cluster('local', ['A'], { properties: { max_state_size: '200KB' } });
        const replicas = new Replicas(sim, { updates: { use: (object) => deleteObject(object) } });
        replicas.host(channel);
        const client = await replicas.client('busy', [channel]);
        for (let id = 1; id <= 800; id++) {
          await client.object(`order ${id}`).use();
          if (id % 100 === 0) await sim.sleep(61_000);
        }
        expect(channel.status().stateBytes).to.be.below(100_000);
      },
      { runs: 1 },
    ),
  );
});
