import { expect } from 'chai';
import { rejection, simulated } from '../support/sim.js';
import { DATA_DIR, diskOf, fixtureOf, openMember, PHASES, putFiles, readFolder } from './world.js';

describe('a map of format 1', () => {
  it(
    'gets revisions, and can be watched, also after a restart',
    simulated(async (sim) => {
      await putFiles(await diskOf(sim, 'A'), DATA_DIR, readFolder(fixtureOf(1, 'raft')));
      const { map } = await openMember(sim);
      expect((await map.list({ local: true })).revision).to.equal(0);
      const { entries, revision } = await map.list();
      expect(entries).to.eql(PHASES.map((key, place) => ({ key, value: { price: place + 1 }, revision: 1 })));
      expect(await map.update({ expectRevision: [['early', 1]], set: [['early', 0]] })).to.be.true;
      expect((await rejection(map.watch({ from: 0 }).next())).code).to.equal('COMPACTED');
      await sim.sleep(100);
      const { value } = await (await openMember(sim)).map.watch({ from: revision }).next();
      expect(value).to.eql({ key: 'early', value: 0, previous: { price: 1 }, revision: revision + 1 });
    }),
  );

  it(
    'shows its first watch a write that follows at once',
    simulated(async (sim) => {
      await putFiles(await diskOf(sim, 'A'), DATA_DIR, readFolder(fixtureOf(1, 'raft')));
      const { map } = await openMember(sim);
      const [{ value }] = await Promise.all([map.watch().next(), map.set('first', 1)]);
      expect(value.key).to.equal('first');
    }),
  );
});
