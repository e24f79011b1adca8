import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import {
  consensusStack,
  describeOnBoth,
  increment,
  joinAsLearner,
  quietCluster,
  snapshotting,
} from '../../support/consensus.js';
import { leaderFirst, recorded, rejection, simulated, tracked } from '../../support/sim.js';

class Till {
  total = 0;
  apply(amount) {
    return (this.total += amount);
  }
  query() {
    return this.total;
  }
  snapshot() {
    return { total: this.total };
  }
  restore({ total }) {
    this.total = total;
  }
}

/** A till with these members in place of its own. */
const till =
  (members = {}) =>
  () =>
    Object.assign(new Till(), members);

const withFee = till({
  apply(amount) {
    return (this.total += amount - 1);
  },
});
const silent = (fee) =>
  till({
    apply(amount) {
      this.total += amount - fee;
    },
  });
const announcing = (word) =>
  till({
    apply(amount, { emit }) {
      emit(word);
      this.total += amount;
    },
  });

const tillAt = (channel) => channel.machine('till');
const machinesWith = (code) => ({ bystander: till(), till: code });
const stopping = (scenario, runs = 2) => simulated(scenario, { runs, errors: /than the log records/ });

async function pay(channel, times) {
  for (let paid = 0; paid < times; paid++) await tillAt(channel).submit(100);
}

async function filled(sim, names, code, stack = consensusStack()) {
  const channels = await quietCluster(sim, stack, names, { machines: machinesWith(code) });
  await channels[0].machine('bystander').submit(1);
  await pay(channels.at(-1), 10);
  return channels;
}

/** Starts members on the disks of `filled`. Each has the errors that it stopped with in `errors`. */
const deploy = (sim, names, code, { stack = consensusStack(), members = names } = {}) =>
  Promise.all(
    names.map(async (name) => {
      const channel = await sim.open(stack, { name, properties: { members }, machines: machinesWith(code) });
      channel.errors = recorded(channel, 'error');
      channel.connect().catch(() => {});
      return channel;
    }),
  );

const totalsAt = (channels) => Promise.all(channels.map((channel) => tillAt(channel).query()));

const ENDINGS = {
  'a close': (sim, channels) => Promise.all(channels.map((channel) => channel.close())),
  'a kill': async (sim, channels) => {
    await sim.sleep(35);
    for (const channel of channels) sim.crash(channel, { keepUnsynced: true });
  },
  'a power cut': async (sim, channels) => {
    await sim.sleep(35);
    for (const channel of channels) sim.crash(channel);
  },
};

describeOnBoth('a replay with a changed apply', () => {
  for (const names of [['A'], [...'ABC']]) {
    for (const [ending, end] of Object.entries(ENDINGS)) {
      it(
        `stops ${names.length} after ${ending}, if only the last result differs, and the old code recovers`,
        stopping(async (sim) => {
          await end(sim, await filled(sim, names, till()));
          const capped = till({
            apply(amount) {
              return (this.total = Math.min(990, this.total + amount));
            },
          });
          const changed = await deploy(sim, names, capped);
          const reads = changed.map((channel) => tracked(tillAt(channel).query()));
          await sim.sleep(5000);
          const errors = changed.flatMap((channel) => channel.errors);
          expect(errors.length).to.be.above(names.length / 2);
          for (const { code, message } of errors) {
            expect(code).to.equal('DIVERGED');
            expect(message).to.match(
              /^Machine "till" .* between log index \d+ and \d+ .*old code back.*"version"/,
            );
          }
          expect(reads.map(({ value }) => value)).to.eql(names.map(() => undefined));
          expect(await totalsAt(await deploy(sim, names, till()))).to.eql(names.map(() => 1000));
        }),
      );
    }
  }

  for (const [what, before, after, message] of [
    ['its state', silent(0), silent(1), 'had another state'],
    ['its events', announcing('paid'), announcing('sold'), 'other results or events'],
  ]) {
    it(
      `stops if only ${what} can tell`,
      stopping(async (sim) => {
        await (await filled(sim, ['A'], before))[0].close();
        const [changed] = await deploy(sim, ['A'], after);
        expect((await rejection(tillAt(changed).query())).message).to.include(message);
      }),
    );
  }

  it(
    'stops if only its state can tell, and much else has been logged since',
    stopping(async (sim) => {
      const [only] = await filled(sim, ['A'], silent(0));
      await sim.sleep(100);
      await increment(only, 1100);
      await only.close();
      const [changed] = await deploy(sim, ['A'], silent(1));
      expect((await rejection(tillAt(changed).query())).message).to.include('had another state');
    }, 1),
  );

  it(
    'stops after a power cut in the middle of a load',
    stopping(async (sim) => {
      const names = [...'ABC'];
      for (const channel of await filled(sim, names, till())) sim.crash(channel);
      const changed = await deploy(sim, names, withFee);
      await sim.until(() => changed.filter(({ errors }) => errors.length > 0).length >= 2);
    }),
  );

  it(
    'gives no wrong local read, and takes no snapshot, before it stops',
    stopping(async (sim) => {
      const [only] = await quietCluster(sim, consensusStack(), ['A'], { machines: machinesWith(till()) });
      // Dozens of commands lie between the first that differs and the checkpoint that shows it.
      const wrongFromHere = till({
        apply(amount) {
          return (this.total += this.total < 500 ? amount : amount - 1);
        },
      });
      await pay(only, 100);
      await only.close();
      const [changed] = await deploy(sim, ['A'], wrongFromHere, {
        stack: consensusStack({ max_log_entries: 1 }),
      });
      const reads = [];
      while (changed.errors.length === 0) {
        reads.push(tracked(tillAt(changed).query(undefined, { local: true })));
        await sim.sleep(0.002);
      }
      expect(reads.filter(({ value }) => value % 100 > 0)).to.eql([]);
      expect(await totalsAt(await deploy(sim, ['A'], till()))).to.eql([10_000]);
    }, 1),
  );

  it(
    'is refused a local backup, and says why, while no leader can confirm its replay',
    stopping(async (sim) => {
      const names = [...'ABC'];
      const channels = await filled(sim, names, till());
      sim.intercept((packet) => packet.header('REPLICA')?.type === 'checkpoint');
      await pay(channels[0], 3);
      await sim.sleep(300);
      for (const channel of channels) sim.crash(channel);
      const [alone] = await deploy(sim, ['A'], till(), { members: names });
      await sim.sleep(1000);
      expect((await rejection(buffer(alone.backup({ local: true })))).message).to.include('see forceQuorum');
      await alone.forceQuorum({ acceptDataLoss: true });
      expect(await tillAt(alone).query()).to.equal(1300);
      expect(await buffer(alone.backup({ local: true }))).not.to.be.empty;
    }),
  );

  it(
    'stops a member that is new, or restarts alone, before it is ready, and the others go on',
    stopping(async (sim) => {
      const [leader, , restarting] = await filled(sim, [...'ABC'], till());
      const [changed] = await deploy(sim, [restarting.name], withFee, { members: [...'ABC'] });
      const joining = joinAsLearner(sim, 'D', consensusStack(), { machines: machinesWith(withFee) });
      for (const error of await Promise.all([changed.ready(), joining].map(rejection)))
        expect(error.cause ?? error).to.include({ code: 'DIVERGED' });
      expect(await tillAt(leader).submit(100)).to.equal(1100);
    }),
  );

  it(
    'serves nothing while the checkpoint that would show it has yet to be written',
    simulated(
      async (sim) => {
        sim.intercept((packet) => packet.header('REPLICA')?.type === 'checkpoint');
        const [, , restarting] = await filled(sim, [...'ABC'], till());
        const [changed] = await deploy(sim, [restarting.name], withFee, { members: [...'ABC'] });
        const calls = [changed.ready(), tillAt(changed).query(), tillAt(changed).submit(100)];
        for (const { cause } of await Promise.all(calls.map(rejection)))
          expect(cause.code).to.equal('DIVERGED');
      },
      { errors: /other results than at/ },
    ),
  );

  it(
    'is accepted up to the index that the operator gives',
    simulated(async (sim) => {
      sim.expectFaulty('till');
      const [only] = await filled(sim, ['A'], till());
      const stack = consensusStack(
        {},
        { REPLICA: { skip_checkpoints_until: only.status().commitIndex + 10 } },
      );
      await only.close();
      expect(await totalsAt(await deploy(sim, ['A'], withFee, { stack }))).to.eql([990]);
    }),
  );
});

describeOnBoth('checkpoints', () => {
  it(
    'stop only a leader whose state is wrong, and let the others restart',
    stopping(async (sim) => {
      sim.expectFaulty('till');
      const names = [...'ABC'];
      const fees = {};
      const codeOf = (name) =>
        till({
          apply(amount) {
            this.total += amount - (fees[name] ?? 0);
          },
        });
      const started = await Promise.all(
        names.map((name) => deploy(sim, [name], codeOf(name), { members: names })),
      );
      const [faulty, ...healthy] = await leaderFirst(sim, started.flat());
      fees[faulty.name] = 1;
      await pay(healthy[0], 10);
      await sim.sleep(2000);
      expect([faulty, ...healthy].map(({ errors }) => errors.length)).to.eql([1, 0, 0]);
      expect(await totalsAt(await deploy(sim, names, silent(0)))).to.eql([1000, 1000, 1000]);
    }),
  );

  for (const [change, members] of Object.entries({
    'a new version that saves another form': {
      version: 2,
      snapshot() {
        return { total: this.total, ...(this.total > 0 && { isUsed: true }) };
      },
    },
    'a new field in the snapshot': {
      snapshot() {
        return { total: this.total, refunds: [] };
      },
    },
  })) {
    it(
      `let code replay that has ${change}`,
      simulated(async (sim) => {
        await (await filled(sim, ['A'], till()))[0].close();
        expect(await totalsAt(await deploy(sim, ['A'], till(members)))).to.eql([1000]);
      }),
    );
  }

  it(
    'hold across snapshots, restarts under load, and a backup',
    simulated(async (sim) => {
      const names = [...'ABC'];
      await filled(sim, names, announcing('paid'), snapshotting());
      for (const [place, name] of names.entries()) {
        const load = pay(sim.channel(names[(place + 1) % 3]), 60);
        await sim.sleep(sim.random.fraction() * 30);
        await Promise.all([load, (await sim.restart(name)).ready()]);
      }
      const channels = await Promise.all(names.map((name) => sim.restart(name)));
      expect((await buffer(channels[0].backup())).length).to.be.above(0);
      expect(await totalsAt(channels)).to.eql([19_000, 19_000, 19_000]);
    }),
  );

  it(
    'share the writes of calls that follow each other, and end when the calls do',
    simulated(async (sim) => {
      const [leader] = await filled(sim, [...'ABC'], till());
      const syncsOf = async (work) => {
        await sim.sleep(2000);
        const before = sim.disk(leader).syncs;
        await work();
        return sim.disk(leader).syncs - before;
      };
      expect(await syncsOf(() => pay(leader, 200))).to.be.at.most(
        await syncsOf(() => increment(leader, 200)),
      );
      const { commitIndex } = leader.status();
      await sim.sleep(5000);
      expect(leader.status().commitIndex).to.equal(commitIndex);
    }),
  );
});
