import { expect } from 'chai';
import { ReplicatedMap } from '../../../lib/index.js';
import { counterAt } from '../../support/consensus.js';
import { rawHandle, startWithRaw } from '../../support/raw-machines.js';
import { leaderFirst, logged, recorded, rejection, simulated, tracked } from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';

/** A command "in N" sets a timer, and any other is stored. The history has the commands and the calls of hooks. */
class Timers {
  timers = [];
  history = [];
  apply(command, { expiryTime }) {
    const [, delay] = /^in (\d+)$/.exec(command) ?? [];
    if (delay) this.timers.push(expiryTime + Number(delay));
    return this.history.push(`${command}`);
  }
  query() {
    return this.history.join();
  }
  dueAt() {
    return Math.min(...this.timers);
  }
  advance(context) {
    this.timers = this.timers.filter((time) => time > context.expiryTime);
    this.note(`fired in session ${context.session}`, context);
  }
  sessionEnded(context) {
    this.note('ended', context);
  }
  note(text, { emit }) {
    this.history.push(text);
    emit(text);
  }
  *snapshot() {
    yield Buffer.from(JSON.stringify([this.timers, this.history]));
  }
  restore(chunk) {
    [this.timers, this.history] = JSON.parse(chunk);
  }
}

const FIRED = 'fired in session 0';
const timers = (changes = {}) => ({ timers: () => Object.assign(new Timers(), changes) });
const at = (channel, name = 'timers') => rawHandle(channel, name);
const once = (scenario, errors) => simulated(scenario, { runs: 1, errors });
const fail = () => {
  throw new Error('Oops.');
};
const countOf = (sim, text) => logged(sim).split(text).length - 1;

async function alone(sim, machines, { REPLICA = {}, RAFT = {}, env } = {}) {
  const stack = stackWith('local', { RAFT: { storage: 'disk', ...RAFT }, REPLICA });
  const channel = await startWithRaw(sim, stack, 'A', machines, { env });
  await channel.ready();
  return channel;
}

const NAMES = ['A', 'B', 'C'];
const start = (sim, name, machines) =>
  startWithRaw(sim, 'raft', name, machines, {
    properties: {
      members: NAMES,
      hosts: NAMES.map((_, place) => `127.0.0.1:${7800 + place}`),
      bind_port: 7800 + NAMES.indexOf(name),
    },
  });

async function three(sim, machinesOf) {
  const channels = [];
  for (const name of NAMES) channels.push(await start(sim, name, machinesOf(name)));
  await leaderFirst(sim, channels);
  return channels;
}

async function entriesDuring(sim, channel, ms) {
  const before = channel.status().commitIndex;
  await sim.sleep(ms);
  return channel.status().commitIndex - before;
}

describe("a user's binary machine", () => {
  it(
    'gets its first command only once every member has it',
    once(async (sim) => {
      const [a, , c] = await three(sim, (name) => (name === 'C' ? {} : timers()));
      const first = tracked(at(a).submit('x', { timeout: Infinity }));
      await sim.sleep(3000);
      expect(first.settled).to.equal(false);
      await c.close();
      await start(sim, 'C', timers());
      await sim.until(() => first.settled);
      expect(first.value).to.equal(1);
    }),
  );

  it(
    'is not taken for changed code after a crash, although it has no fingerprint',
    once(async (sim) => {
      const a = await alone(sim, timers());
      // The crash comes before the checkpoint of the last commands.
      for (let number = 0; number < 5; number++) await at(a).submit('x');
      expect(await at(await alone(sim, timers())).submit('x')).to.equal(6);
    }),
  );

  it(
    'stops its member if a replay gives other results',
    once(async (sim) => {
      const a = await alone(sim, timers());
      await at(a).submit('x');
      await a.close();
      const error = await rejection(alone(sim, timers({ apply: () => 7 })));
      expect(error.cause ?? error).to.include({ code: 'DIVERGED' });
    }, /stopped|DIVERGED|other results/),
  );

  it(
    'stops no member with a result of the wrong type, or with a throw in digest, freesMemory or capture',
    once(async (sim) => {
      const results = { none: undefined, object: {}, bytes: new Uint8Array(1) };
      const apply = (command) => (`${command}` in results ? results[command] : true);
      const faulty = { apply, query: apply, digest: fail, freesMemory: fail, capture: fail, heldBytes: 0 };
      const a = await alone(sim, timers(faulty), { RAFT: { max_log_size: 2000 } });
      for (const text of Object.keys(results))
        for (const call of [at(a).submit, at(a).query])
          expect((await rejection(call(text))).code).to.equal('BAD_RESULT');
      for (let number = 0; number < 100; number++) await at(a).submit('fine');
      expect(a.status().snapshotIndex).to.be.above(0);
      expect(await at(await alone(sim, timers({ apply, freesMemory: fail }))).submit('fine')).to.equal(true);
    }),
  );

  const SMALL = { REPLICA: { max_state_size: 100_000 } };
  const KB = 'x'.repeat(1000);

  async function fill(channel) {
    for (let count = 0; count < 200; count++) {
      const error = await at(channel)
        .submit(KB)
        .then(
          () => undefined,
          (error) => error,
        );
      if (error) return error;
    }
    expect.fail('It took twice its limit.');
  }

  it(
    'is measured by its snapshots, and again after a hook has freed memory',
    once(async (sim) => {
      function advance() {
        [this.timers, this.history] = [[], []];
      }
      const a = await alone(sim, timers({ advance, capture: fail }), SMALL);
      await at(a).submit('in 20000');
      expect((await fill(a)).code).to.equal('STATE_FULL');
      await sim.sleep(5000);
      expect(a.status().stateBytes).to.be.above(90_000);
      await sim.sleep(20_000);
      expect(a.status().stateBytes).to.be.below(1000);
      expect(await at(a).submit(KB)).to.equal(1);
    }),
  );

  it(
    'is not measured if it counts its own memory',
    once(async (sim) => {
      function apply(command, context) {
        if (!context.hasRoomFor(command.length)) throw new Error('Full.');
        return (this.heldBytes += command.length);
      }
      const a = await alone(sim, timers({ heldBytes: 0, apply }), SMALL);
      expect((await fill(a)).message).to.equal('Full.');
      await sim.sleep(5000);
      expect(a.status()).to.include({ stateBytes: 100_000, snapshotIndex: 0 });
    }),
  );
});

describe("the hooks of a user's machine", () => {
  it(
    'run at the same place at every member, and in a replay, and then the log is quiet',
    once(async (sim) => {
      const [a, b, c] = await three(sim, () => timers());
      await at(a).submit('in 500');
      await counterAt(b).add(1);
      await sim.sleep(600);
      await c.close();
      const again = await start(sim, 'C', timers());
      for (const channel of [a, b, again])
        expect(await at(channel).query('')).to.equal(`in 500,${FIRED},ended`);
      await sim.sleep(10_000);
      expect(await entriesDuring(sim, a, 20_000)).to.equal(0);
    }),
  );

  for (const [how, deviate] of [
    ['emits an event', (context) => context.emit('other')],
    ['throws', fail],
  ])
    it(
      `stop the one member where one ${how}, with no later command`,
      once(async (sim) => {
        const advance = function (context) {
          this.timers = [];
          deviate(context);
        };
        const quiet = function () {
          this.timers = [];
        };
        const [a, , c] = await three(sim, (name) => timers({ advance: name === 'C' ? advance : quiet }));
        const errors = recorded(c, 'error');
        await at(a).submit('in 500');
        await sim.until(() => errors.length > 0);
        expect(errors[0].code).to.equal('DIVERGED');
        await sim.sleep(1000);
        await at(a).submit('x');
        expect(await at(a).query('')).to.equal('in 500,ended,x');
      }, /stopped|other results|failed in advance/),
    );

  it(
    'can be added behind a new version, one member at a time',
    once(async (sim) => {
      const old = timers({ sessionEnded: undefined });
      const next = timers({
        version: 2,
        sessionEnded(context) {
          if (context.version >= 2) this.note('ended', context);
        },
      });
      const channels = await three(sim, () => old);
      for (const [place, name] of NAMES.entries()) {
        await at(channels[place]).submit(name);
        await channels[place].close();
        channels[place] = await start(sim, name, next);
        await leaderFirst(sim, channels);
      }
      await channels.pop().close();
      for (const channel of channels) expect(await at(channel).query('')).to.equal('A,B,C,ended');
    }),
  );

  for (const [what, dueAt, errors] of [
    ['is NaN', () => NaN, 1],
    ['is a Date', () => new Date(0), 1],
    ['is undefined, which means never', () => undefined, 0],
    ['throws', fail, 1],
  ])
    it(
      `do not keep other timers from firing if dueAt ${what}`,
      once(async (sim) => {
        const a = await alone(sim, timers({ dueAt }));
        await at(a).submit('x');
        const map = new ReplicatedMap(a, 'm');
        await map.set('k', 1, { ttl: 500 });
        expect(await entriesDuring(sim, a, 5000)).to.be.within(1, 3);
        expect([await map.get('k'), await at(a).query('')]).to.eql([undefined, 'x']);
        expect(countOf(sim, 'failed in dueAt')).to.equal(errors);
      }, /failed in dueAt/),
    );

  for (const [what, changes] of [
    ['stays at one time in the past', { advance() {} }],
    ['is -Infinity', { dueAt: () => -Infinity }],
    [
      'keeps just behind the present',
      {
        advance({ expiryTime }) {
          this.timers = [expiryTime - 1];
        },
      },
    ],
    ['stays in the past because advance throws', { advance: fail }],
  ])
    it(
      `do not flood the log if dueAt ${what}`,
      once(async (sim) => {
        const a = await alone(sim, timers(changes));
        await at(a).submit('in 1');
        await sim.sleep(3000);
        expect(await entriesDuring(sim, a, 20_000)).to.be.within(15, 30);
        expect(countOf(sim, 'failed in advance')).to.equal(Number(changes.advance === fail));
        expect(await counterAt(a).add(1)).to.equal(1);
      }, /failed in advance/),
    );

  it(
    'work off a backlog at full speed',
    once(async (sim) => {
      const machines = timers({
        apply(_, { expiryTime }) {
          return (this.timers = Array.from({ length: 100 }, (_, age) => expiryTime - 1000 * age)).length;
        },
        advance() {
          this.timers.pop();
        },
        query() {
          return this.timers.length;
        },
      });
      const a = await alone(sim, machines);
      await at(a).submit('');
      await sim.sleep(1500);
      expect(await at(a).query('')).to.equal(0);
    }),
  );

  it(
    'go on with the other machines if sessionEnded throws',
    once(async (sim) => {
      const machines = { faulty: timers({ sessionEnded: fail }).timers, ...timers() };
      const a = await alone(sim, machines);
      for (const name of ['faulty', 'timers']) await at(a, name).submit('x');
      await a.close();
      expect(logged(sim)).to.include('Machine "faulty" failed in sessionEnded: Oops.');
      expect(await at(await alone(sim, machines)).query('')).to.equal('x,ended');
    }, /failed in sessionEnded/),
  );

  it(
    'are not blamed, nor is a command, for a hang in the checkpoint that a replay takes next',
    once(async (sim) => {
      let mark = '';
      const marks = { apply: [], digest: [] };
      const env = {
        openCrashMark: () => ({ left: '', write: (line) => (mark = line), stop() {}, remove() {} }),
      };
      const a = await alone(sim, timers());
      await at(a).submit('x');
      await a.close();

      const machines = timers({
        apply(...args) {
          marks.apply.push(mark);
          return Timers.prototype.apply.apply(this, args);
        },
        digest: () => void marks.digest.push(mark),
      });
      await alone(sim, machines, { env });
      expect(marks.apply.join()).to.include('a command to machine "timers"');
      expect(new Set(marks.digest)).to.eql(new Set(['']));
    }),
  );

  for (const hook of ['advance', 'sessionEnded'])
    it(
      `are named when a replay enters ${hook}, and skip_entries skips only that machine's call`,
      once(async (sim) => {
        let mark;
        const calls = [];
        const env = {
          openCrashMark: () => ({ left: '', write: (line) => (mark = line), stop() {}, remove() {} }),
        };
        const machines = {
          // It changes nothing but its timer, as a call that never returned would have left no trace.
          hanging: timers({
            [hook]() {
              calls.push(mark);
              if (hook === 'advance') this.timers = [];
            },
          }).timers,
          ...timers(),
        };
        const a = await alone(sim, machines);
        for (const name of ['hanging', 'timers']) await at(a, name).submit('in 500');
        await sim.sleep(1000);
        await a.close();

        await alone(sim, machines, { env });
        const [, id] = new RegExp(`^entry (\\S+), ${hook} of machine "hanging".*skip_entries`).exec(
          calls.at(-1),
        );
        calls.length = 0;
        const skipping = await alone(sim, machines, { REPLICA: { skip_entries: id } });
        await sim.sleep(3000);
        expect(calls).to.eql([]);
        expect(logged(sim)).to.include(`Skipped entry ${id}`);
        expect(await at(skipping).query('')).to.equal(`in 500,${FIRED},ended`);
      }),
    );
});
