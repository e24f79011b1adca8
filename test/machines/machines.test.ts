import { expect } from 'chai';
import { describeOnBoth, increment, protocol, quietCluster, snapshotting } from '../support/consensus.js';
import { join, recorded, rejection, simulated } from '../support/sim.js';

class Bank {
  balance = 0;

  apply({ amount, answer }, context) {
    if (this.balance + amount < 0) throw new Error('Insufficient funds');
    this.balance += amount;
    context.emit(this.balance);
    return answer === 'context'
      ? { ...context, emit: undefined }
      : answer === 'date'
        ? new Date()
        : this.balance;
  }

  query() {
    return this.balance;
  }

  snapshot() {
    return { balance: this.balance };
  }

  restore({ balance }) {
    this.balance = balance;
  }
}

const machines = { bank: () => new Bank() };
const once = (scenario, options = {}) => simulated(scenario, { runs: 1, ...options });
const bankAt = (channel) => channel.machine('bank');

describeOnBoth("a user's state machine", () => {
  it(
    'runs each command at every member, and rejects only the one that throws',
    once(async (sim) => {
      const channels = await sim.cluster(protocol.stack, undefined, { machines });
      const events = channels.map((channel) => recorded(bankAt(channel), 'event'));
      const outcomes = await Promise.allSettled(
        [10, -20, -3].map((amount) => bankAt(channels[1]).submit({ amount })),
      );
      expect(outcomes.map(({ value, reason }) => value ?? `${reason.code}: ${reason.message}`)).to.eql([
        10,
        'REJECTED: Insufficient funds',
        7,
      ]);
      expect(await Promise.all(channels.map((channel) => bankAt(channel).query()))).to.eql([7, 7, 7]);
      expect(events).to.eql(Array(3).fill([10, 7]));
    }),
  );

  it(
    "is told each command's position, the leader's time and the session",
    once(async (sim) => {
      const [leader, follower] = await quietCluster(sim, protocol.stack, undefined, { machines });
      sim.stepWallClock(follower, 1e9);
      const contextAt = (channel) => bankAt(channel).submit({ amount: 0, answer: 'context' });
      const [first, second] = await Promise.all([contextAt(follower), contextAt(follower)]);
      sim.stepWallClock(leader, -1e9);
      const third = await contextAt(leader);
      expect(second.position).to.eql({ term: leader.status().term, index: first.position.index + 1 });
      expect(third.time - first.time).to.be.within(0, 50);
      expect([second.session === first.session, third.session === first.session]).to.eql([true, false]);
    }),
  );

  it(
    'comes back from a snapshot',
    once(async (sim) => {
      const [only] = await sim.cluster(snapshotting(), ['A'], { machines });
      await bankAt(only).submit({ amount: 42 });
      await increment(only, 100);
      expect(await bankAt(await sim.restart(only)).query()).to.equal(42);
    }),
  );

  it(
    'refuses a command that JSON would change, and owns up to such a result',
    once(async (sim) => {
      const [only] = await sim.cluster('local', ['A'], { machines });
      expect((await rejection(bankAt(only).submit({ amount: NaN }))).message).to.include('at .amount is NaN');
      expect((await rejection(bankAt(only).submit({ amount: 5, answer: 'date' }))).code).to.equal(
        'BAD_RESULT',
      );
      expect((await rejection(bankAt(only).submit('x'.repeat(2 ** 23)))).code).to.equal('TOO_LARGE');
      expect(await bankAt(only).query()).to.equal(5);
      expect(() => only.machine('bnak')).to.throw('Did you mean "bank"');
    }),
  );

  const shared = new Bank();
  for (const [mistake, bank, message] of [
    ['a class', Bank, '() => new Bank()'],
    ['an instance', new Bank(), '() => new Bank()'],
    ['one shared instance', () => shared, 'new machine at every call'],
    ['no restore', () => ({ apply() {}, snapshot: () => 0 }), 'no restore method'],
    ['an async apply', () => Object.assign(new Bank(), { async apply() {} }), 'async apply'],
    [
      'a snapshot that is a Map',
      () => Object.assign(new Bank(), { snapshot: () => new Map() }),
      'instance of Map',
    ],
    ['a hold past its version', () => Object.assign(new Bank(), { holdVersion: 2 }), 'holdVersion 2'],
    ['a snapshot that returns nothing', () => Object.assign(new Bank(), { snapshot() {} }), 'is undefined'],
  ]) {
    it(
      `is refused at open when given as ${mistake}`,
      once(async (sim) => {
        expect((await rejection(sim.open('local', { name: 'A', machines: { bank } }))).message).to.include(
          message,
        );
      }),
    );
  }

  it(
    'stops a member that joins without it once it is in use, and no other',
    once(
      async (sim) => {
        const [a] = await sim.cluster(protocol.stack, undefined, { machines });
        expect(await bankAt(a).submit({ amount: 1 })).to.equal(1);
        const error = await rejection(join(sim, protocol.stack, 'C').then((c) => c.ready()));
        expect((error.cause ?? error).code).to.equal('UNKNOWN_MACHINE');
        expect(await bankAt(a).submit({ amount: 1 })).to.equal(2);
      },
      { errors: /machine "bank"/ },
    ),
  );

  it(
    'goes on serving while its state cannot be saved, and saves it once it is repaired',
    once(
      async (sim) => {
        const cell = () => ({
          value: 0,
          apply(text) {
            this.value = Number(text);
          },
          snapshot() {
            return this.value;
          },
          restore(value) {
            this.value = value;
          },
        });
        const [only] = await sim.cluster(snapshotting(), ['A'], { machines: { cell } });
        await only.machine('cell').submit('not a number');
        await increment(only, 100);
        expect(only.status()).to.include({ ready: true, snapshotIndex: 0 });
        await only.machine('cell').submit('1');
        await increment(only, 100);
        expect(only.status().snapshotIndex).to.be.above(100);
      },
      { errors: /Could not save a snapshot.*NaN/ },
    ),
  );

  it(
    'hands listeners a copy of what it emits, and survives any throw',
    once(async (sim) => {
      const tally = () => ({
        state: { count: 0 },
        apply(command, { emit }) {
          if (command === 'throw') throw Object.create(null);
          this.state.count++;
          emit(this.state);
        },
        snapshot: () => 0,
        restore() {},
      });
      const [only] = await sim.cluster('local', ['A'], { machines: { tally } });
      const handle = only.machine('tally');
      const events = recorded(handle, 'event');
      expect((await rejection(handle.submit('throw'))).code).to.equal('REJECTED');
      await Promise.all([handle.submit(), handle.submit()]);
      expect(events).to.eql([{ count: 1 }, { count: 2 }]);
    }),
  );

  it(
    'is not called with an option that would be ignored',
    once(async (sim) => {
      const [only] = await sim.cluster('local', ['A'], { machines });
      expect((await rejection(bankAt(only).submit({ amount: 1 }, { timout: 5 }))).message).to.include(
        '"timeout"',
      );
      expect(await bankAt(only).query()).to.equal(0);
    }),
  );
});
