import { expect } from 'chai';
import { defineLayer } from '../../../lib/index.js';
import { join, oneView, simulated } from '../../support/sim.js';
import { stackWith, withLayer } from '../../support/stacks.js';

describe('the links to members that have died in silence', () => {
  it(
    'are forgotten, but for the latest few',
    simulated(
      async (sim) => {
        let link;
        const probe = defineLayer({ name: 'PROBE', requires: ['link'] }, (stack) => ({
          start: () => void (link = stack.service('link')),
        }));
        const stack = withLayer(stackWith('tcp', {}), 'FRAG', { protocol: 'PROBE' });
        const survivor = await join(sim, stack, 'A', { layers: [probe] });
        const visitors = [];
        while (visitors.length < 20) visitors.push(await join(sim, 'tcp', `visitor-${visitors.length}`));
        await oneView(sim, [survivor, ...visitors]);
        for (const visitor of visitors) sim.crash(visitor, { silently: true });
        await oneView(sim, [survivor]);
        await oneView(sim, [survivor, await join(sim, 'tcp', 'B')]);
        await sim.sleep(10_000);
        const names = link.peers().map(({ name }) => name);
        expect(names).to.include('B').and.have.length(17);
      },
      { runs: 1 },
    ),
  );
});
