import { expect } from 'chai';
import { counterAt, describeOnBoth, increment, protocol, quietCluster } from '../../support/consensus.js';
import { join, leaderFirst, rejection, simulated } from '../../support/sim.js';

const start = (sim, names, options) =>
  Promise.all(names.map((name) => join(sim, protocol.stack, name, options)));
const warnings = (sim) =>
  sim.logs
    .filter(({ level }) => level === 'warn')
    .map(({ message }) => message)
    .join('\n');

describeOnBoth('founding', () => {
  it(
    'founds no cluster without a majority, and says who is missing',
    simulated(async (sim) => {
      const [a] = await start(sim, ['A']);
      expect((await rejection(a.ready({ timeout: 10_000 }))).code).to.equal('TIMEOUT');
      expect(warnings(sim)).to.include('Not found: B, C');
    }),
  );

  it(
    'founds one with a majority, and makes a late member a voter before it is ready',
    simulated(async (sim) => {
      const [leader, follower] = await leaderFirst(sim, await start(sim, ['A', 'B']), 2000);
      await increment(leader, 3);
      const [late] = await start(sim, ['C']);
      await late.ready({ timeout: 1000 });
      sim.crash(leader);
      expect(await counterAt(follower).add(1)).to.equal(4);
    }),
  );

  it(
    'gives a wiped member its vote back',
    simulated(async (sim) => {
      const [leader, wiped] = await quietCluster(sim);
      await increment(leader, 3);
      sim.crash(wiped);
      sim.disk(wiped).wipe();
      const back = await sim.restart(wiped);
      await back.ready({ timeout: 1000 });
      sim.crash(leader);
      expect(await counterAt(back).add(1)).to.equal(4);
    }),
  );

  it(
    'does not let a wiped member help to elect one that lacks a committed write',
    simulated(async (sim) => {
      const [leader, wiped, behind] = await quietCluster(sim);
      sim.crash(behind);
      await counterAt(leader).set(7);
      sim.isolate(leader);
      sim.crash(wiped);
      sim.disk(wiped).wipe();
      const pair = await Promise.all([sim.restart(wiped), sim.restart(behind)]);
      expect((await rejection(counterAt(pair[1]).get({ timeout: 15_000 }))).code).to.equal('TIMEOUT');
      sim.heal();
      expect(await counterAt(pair[0]).get()).to.equal(7);
    }),
  );

  it(
    'founds no second cluster while a member with the old data answers',
    simulated(async (sim) => {
      const [survivor, ...lost] = await quietCluster(sim);
      await counterAt(survivor).set(7);
      for (const channel of lost) sim.disk(channel).wipe(sim.crash(channel));
      const [empty] = await Promise.all(lost.map((channel) => sim.restart(channel)));
      expect((await rejection(counterAt(empty).get({ timeout: 15_000 }))).code).to.equal('TIMEOUT');
    }),
  );

  it(
    'keeps two clusters apart that were founded apart, and overwrites neither',
    simulated(async (sim) => {
      const [survivor, ...lost] = await quietCluster(sim);
      await counterAt(survivor).set(7);
      await survivor.close();
      for (const channel of lost) sim.disk(channel).wipe(sim.crash(channel));
      const [fresh] = await Promise.all(lost.map((channel) => sim.restart(channel)));
      await increment(fresh, 20);

      const returned = await sim.restart(survivor);
      const { writes } = sim.disk(survivor);
      expect((await rejection(returned.ready({ timeout: 5000 }))).code).to.equal('TIMEOUT');
      expect(sim.disk(survivor).writes).to.equal(writes);
      expect(await counterAt(fresh).get()).to.equal(20);
      expect(warnings(sim)).to.include('founded apart');
    }),
  );

  it(
    'founds nothing among members that list different voters',
    simulated(async (sim) => {
      const [a] = await start(sim, ['A'], { properties: { members: 'A,B' } });
      await start(sim, ['B']);
      expect((await rejection(a.ready({ timeout: 5000 }))).code).to.equal('TIMEOUT');
      expect(warnings(sim)).to.include('Give all the same "members"');
    }),
  );

  it(
    'refuses a name that is not among the members',
    simulated(async (sim) => {
      expect((await rejection(sim.open(protocol.stack, { name: 'X' }))).message).to.match(/"X".*A, B, C/);
    }),
  );

  it(
    'refuses an edited list of members, and tells a new one how to get a vote',
    simulated(
      async (sim) => {
        const [, follower] = await quietCluster(sim);
        const properties = { members: 'A,B,C,D' };
        await follower.close();
        const error = await rejection(join(sim, protocol.stack, follower.name, { properties }));
        expect(error.message).to.include("the cluster's voters are A,B,C");
        await (await join(sim, protocol.stack, 'D', { properties })).ready();
        await sim.sleep(6000);
        expect(warnings(sim)).to.include('Call addVoter');
      },
      { errors: /voters are A,B,C/ },
    ),
  );

  it(
    'refuses a process that claims the name of a voter that answers, which keeps its seat',
    simulated(
      async (sim) => {
        const [leader, voter] = await quietCluster(sim);
        const error = await rejection(join(sim, protocol.stack, voter.name, { host: 'impostor' }));
        expect([error.code, error.message.includes(`"${voter.name}"`)]).to.eql(['NAME_IN_USE', true]);
        expect(sim.logs.filter(({ message }) => message === 'Changing the voters')).to.have.length(2);
        sim.crash(leader);
        expect(await counterAt(voter).add(1)).to.equal(1);
      },
      { errors: /already named/ },
    ),
  );
});
