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

const listing = (add) =>
  till({
    paid: undefined,
    apply(amount) {
      (this.paid ??= [])[add]((this.total += amount));
    },
    snapshot() {
      return { total: this.total, paid: this.paid ?? [] };
    },
    restore(state) {
      Object.assign(this, state);
    },
  });
/** Its source text is the same for every fee. */
const charging = (fee, from = 0) =>
  till({
    apply(amount) {
      return (this.total += this.total < from ? amount : amount - fee);
    },
  });
const saving = (code, more) => () =>
  Object.assign(code(), {
    snapshot() {
      return { total: this.total, ...more(this.total) };
    },
  });
const bulky = (fee) => saving(silent(fee), (total) => ({ notes: 'x'.repeat(total > 0 ? 70_000 : 0) }));
/** Does what `till` does. */
const reworded = till({
  apply(amount) {
    this.total = this.total + amount;
    return this.total;
  },
});

const tillAt = (channel) => channel.machine('till');
const machinesWith = (code) => ({ bystander: till(), till: code });
const stopping = (scenario, runs = 2) =>
  simulated(scenario, { runs, errors: /than the log records|no checkpoint to confirm/ });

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

/** Ends in a power cut, with commands that are known to be committed and that no checkpoint covers. */
async function crashedUnderLoad(sim, code) {
  const channels = await filled(sim, [...'ABC'], code);
  let isLoaded = true;
  await sim.sleep(100);
  sim.intercept((packet) => isLoaded && packet.header('REPLICA')?.type === 'checkpoint');
  await pay(channels[0], 3);
  await sim.sleep(900);
  for (const channel of channels) sim.crash(channel);
  isLoaded = false;
}

/** The error with which a majority stops. */
async function stopOf(sim, channels) {
  const errors = () => channels.flatMap((channel) => channel.errors);
  await sim.until(() => errors().length > channels.length / 2);
  expect(errors()[0].code).to.equal('DIVERGED');
  return errors()[0];
}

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
    ['a large state', bulky(0), bulky(1), 'had another state'],
    ['a field beside a new one', silent(0), saving(silent(1), () => ({ fees: 0 })), 'had another state'],
    ['the order of its items', listing('push'), listing('unshift'), 'had another state'],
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
    'stops if only a large state can tell, after a pause and a power cut',
    stopping(async (sim) => {
      const [only] = await filled(sim, ['A'], bulky(0));
      await sim.sleep(1500);
      sim.crash(only);
      await stopOf(sim, await deploy(sim, ['A'], bulky(1)));
    }),
  );

  it(
    'stops if only the order of items can tell, after a restore',
    stopping(async (sim) => {
      const [only] = await filled(sim, ['A'], listing('push'));
      await buffer(only.backup());
      await pay(only, 2);
      await only.close();
      await stopOf(sim, await deploy(sim, ['A'], listing('unshift')));
    }),
  );

  for (const names of [['A'], [...'ABC']]) {
    for (const [what, after, submit] of [
      ['in one batch', charging(1), (at) => Promise.all(Array.from({ length: 10 }, () => at.submit(100)))],
      [
        'of which only late ones differ',
        charging(1, 800),
        async (at) => {
          for (let paid = 0; paid < 10; paid++) await at.submit(100);
        },
      ],
    ]) {
      it(
        `stops ${names.length} with the same source text, after a power cut right behind commands ${what}`,
        stopping(async (sim) => {
          const machines = machinesWith(charging(0));
          const channels = await quietCluster(sim, consensusStack(), names, { machines });
          await submit(tillAt(channels[0]));
          for (const channel of channels) sim.crash(channel);
          await stopOf(sim, await deploy(sim, names, after));
          expect(await totalsAt(await deploy(sim, names, charging(0)))).to.eql(names.map(() => 1000));
        }),
      );
    }
  }

  it(
    'stops if no checkpoint covers the last commands, until the old code has run once',
    stopping(async (sim) => {
      const names = [...'ABC'];
      await crashedUnderLoad(sim, till());
      for (let start = 0; start < 2; start++) {
        const { message } = await stopOf(sim, await deploy(sim, names, reworded));
        expect(message).to.match(/code of machine "till" has changed.*once with the old code/);
      }
      const old = await deploy(sim, names, till());
      await totalsAt(old);
      await ENDINGS['a close'](sim, old);
      expect(await totalsAt(await deploy(sim, names, reworded))).to.eql([1300, 1300, 1300]);
    }),
  );

  it(
    'runs on unconfirmed with the setting that its error names',
    stopping(async (sim) => {
      const names = [...'ABC'];
      await crashedUnderLoad(sim, till());
      const { message } = await stopOf(sim, await deploy(sim, names, reworded));
      const skip_checkpoints_until = Number(/of REPLICA to (\d+)/.exec(message)[1]);
      const stack = consensusStack({}, { REPLICA: { skip_checkpoints_until } });
      expect(await totalsAt(await deploy(sim, names, reworded, { stack }))).to.eql([1300, 1300, 1300]);
    }),
  );

  it(
    'cannot outvote the one member that has the old code',
    stopping(async (sim) => {
      const members = [...'ABC'];
      await crashedUnderLoad(sim, till());
      const lateFee = charging(1, 1000);
      const [[old], changed] = await Promise.all([
        deploy(sim, ['A'], till(), { members }),
        deploy(sim, ['B', 'C'], lateFee, { members }),
      ]);
      await sim.until(() => changed.some(({ errors }) => errors.length > 0));
      await sim.sleep(10_000);
      expect(old.errors).to.eql([]);
      expect(await totalsAt(await deploy(sim, members, till()))).to.eql([1300, 1300, 1300]);
    }),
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
    'is refused local reads and a local backup, and says why, while no leader can confirm its replay',
    stopping(async (sim) => {
      await crashedUnderLoad(sim, till());
      const [alone] = await deploy(sim, ['A'], reworded, { members: [...'ABC'] });
      await sim.sleep(1000);
      const read = tracked(tillAt(alone).query(undefined, { local: true }));
      expect((await rejection(buffer(alone.backup({ local: true })))).message).to.include('the old code');
      expect(read.value).to.equal(undefined);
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
    'are not needed for local reads and a local backup at a lone survivor with the same code',
    simulated(async (sim) => {
      await crashedUnderLoad(sim, till());
      const [alone] = await deploy(sim, ['A'], till(), { members: [...'ABC'] });
      const backup = sim.sleep(500).then(() => buffer(alone.backup({ local: true })));
      await sim.sleep(500);
      expect(await tillAt(alone).query(undefined, { local: true })).to.equal(1300);
      expect(await backup).not.to.be.empty;
    }),
  );

  for (const [what, codes] of Object.entries({
    'a new version': [0, 1, 2].map(() => till({ version: 2, isNew() {} })),
    'an edit, if one member with the old code agrees': [till(), reworded, reworded],
  })) {
    it(
      `are not missed after a crash by ${what}`,
      simulated(async (sim) => {
        const members = [...'ABC'];
        await crashedUnderLoad(sim, till());
        const started = members.map((name, place) => deploy(sim, [name], codes[place], { members }));
        expect(await totalsAt((await Promise.all(started)).flat())).to.eql([1300, 1300, 1300]);
      }),
    );
  }

  it(
    'let a harmless edit roll out under load',
    simulated(async (sim) => {
      const members = [...'ABC'];
      await filled(sim, members, till());
      for (const [place, name] of members.entries()) {
        const load = pay(sim.channel(members[(place + 1) % 3]), 100);
        const [channel] = await deploy(sim, [name], reworded, { members });
        await Promise.all([load, channel.ready()]);
      }
      expect(await tillAt(sim.channel('A')).query()).to.equal(31_000);
    }),
  );

  it(
    'hold a result after a pause only briefly, even if none can be written',
    simulated(async (sim) => {
      const [first] = await filled(sim, [...'ABC'], till());
      await sim.sleep(1000);
      sim.intercept((packet) => packet.header('REPLICA')?.type === 'checkpoint');
      const calls = [tracked(tillAt(first).submit(100)), tracked(tillAt(first).query())];
      await sim.sleep(100);
      expect(calls.map(({ value }) => value)).to.eql([undefined, undefined]);
      await sim.sleep(450);
      expect(calls.map(({ value }) => value)).to.eql([1100, 1100]);
    }),
  );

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
      const costOf = async (work) => {
        await sim.sleep(2000);
        const [syncs, entries] = [sim.disk(leader).syncs, leader.status().commitIndex];
        await work();
        return { syncs: sim.disk(leader).syncs - syncs, entries: leader.status().commitIndex - entries };
      };
      const checked = await costOf(() => pay(leader, 1000));
      const unchecked = await costOf(() => increment(leader, 1000));
      const checkpoints = checked.entries - unchecked.entries;
      expect(checkpoints).to.be.above(50);
      // Timers also sync the disk, so the two counts differ by a few.
      expect(checked.syncs - unchecked.syncs).to.be.below(checkpoints / 5);
      const { commitIndex } = leader.status();
      await sim.sleep(5000);
      expect(leader.status().commitIndex).to.equal(commitIndex);
    }),
  );
});
