import { expect } from 'chai';
import { simulate } from '../../lib/simulation/index.js';
import { Directory } from '../../lib/storage/directory.js';
import { FORMAT } from '../../lib/storage/open/identity.js';
import { tracked } from '../support/sim.js';
import { standalone } from '../support/zk-sim.js';
import {
  DATA_DIR,
  diskOf,
  fixtureOf,
  openMember,
  putFiles,
  readFolder,
  ZOOKEEPER_DIR,
} from '../upgrades/world.js';
import { segmentSpoilers, snapshotSpoilers } from './spoilers.js';
import { survives } from './support.js';

const PROGRAMS = {
  'a member': { host: 'A', path: DATA_DIR, fixture: ['raft'], start: openMember },
  'a ZooKeeper server': {
    host: 'server.1',
    path: ZOOKEEPER_DIR,
    fixture: ['zookeeper', 'quorate'],
    start: (sim) => standalone(sim, { 'quorate.consensus': 'zab' }),
  },
};

// Storage does not look inside commands and chunks. Only a start reaches the parsers of sessions and machines.
describe('bad input in stored commands and state', () => {
  for (const [program, { host, path, fixture, start }] of Object.entries(PROGRAMS)) {
    const files = readFolder(fixtureOf(FORMAT, ...fixture));
    for (const [part, spoilers] of Object.entries({ log: segmentSpoilers, snapshot: snapshotSpoilers })) {
      it(`in the ${part} of ${program} lets it run, or stops it with a code`, () =>
        survives(
          spoilers,
          (spoil) =>
            simulate({ seed: 1 }, async (sim) => {
              const disk = await diskOf(sim, host);
              await putFiles(disk, path, files);
              await spoil(disk, new Directory(disk, path));
              const started = tracked(start(sim));
              await sim.sleep(1500);
              const errors = [started.error, ...sim.logs.map(({ fields }) => fields.err)].filter(Boolean);
              for (const error of errors) expect(error.name, error.stack).to.equal('QuorateError');
            }),
          20,
        ));
    }
  }
});
