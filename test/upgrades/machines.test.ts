import { expect } from 'chai';
import { rejection, simulated } from '../support/sim.js';
import { openTransfers } from './transfers.js';
import { DATA_DIR, diskOf, fixtureOf, putFiles, readFolder } from './world.js';

describe("a user's machine in a log of format 1", () => {
  async function openFixture(sim, name = 'emit-threw') {
    await putFiles(await diskOf(sim, 'A'), DATA_DIR, readFolder(fixtureOf(1, name)));
    return openTransfers(sim);
  }

  it(
    'keeps the outcome of a command whose emit threw, and completes such a command from then on',
    simulated(async (sim) => {
      const bank = (await openFixture(sim)).machine('bank');
      expect(await bank.query()).to.eql([67, 3]);
      expect(await bank.submit({ amount: 7, isDated: true })).to.equal(10);
      await sim.sleep(100);
      expect(await (await openTransfers(sim)).machine('bank').query()).to.eql([60, 10]);
    }),
  );

  it(
    'keeps a first command that ran although a learner lacked the machine',
    simulated(async (sim) => {
      const channel = await openFixture(sim, 'learner-lacked-machine');
      expect(await channel.machine('bank').query()).to.eql([70, 30]);
    }),
  );

  it(
    'is covered by a checkpoint once it has been opened',
    simulated(
      async (sim) => {
        await openFixture(sim);
        const error = await rejection(openTransfers(sim, (machine) => ({ ...machine, apply: () => 0 })));
        expect(error.cause ?? error).to.include({ code: 'DIVERGED' });
        expect(error.message).to.include('"bank"').and.include('skip_checkpoints_until');
      },
      { errors: /than the log records/ },
    ),
  );
});
