import { expect } from 'chai';
import { Election, ReplicatedMap } from '../../lib/index.js';
import { describeOnBoth, increment, protocol, quietCluster, snapshotting } from '../support/consensus.js';
import { recorded, simulated } from '../support/sim.js';

/** Counts a command in two steps, and calls `between` with its `emit` in the middle. */
const stepper = (between) => () => ({
  steps: 0,
  apply(command, { emit }) {
    this.steps++;
    between(emit, command);
    return ++this.steps;
  },
  snapshot() {
    return this.steps;
  },
  restore(steps) {
    this.steps = steps;
  },
});

describe("an event of a user's machine", () => {
  async function submitTo(sim, between) {
    const [only] = await sim.cluster('local', ['A'], { machines: { m: stepper(between) } });
    const events = recorded(only.machine('m'), 'event');
    expect(await only.machine('m').submit()).to.equal(2);
    await sim.sleep(10);
    return {
      events,
      errors: sim.logs.filter(({ level }) => level === 'error').map(({ message }) => message),
    };
  }
  const cyclic = {};
  cyclic.self = cyclic;

  it(
    'reaches listeners as a copy, even if it is not JSON',
    simulated(async (sim) => {
      const sent = [{ at: new Date(5) }, new Map([[1n, NaN]]), cyclic];
      const { events } = await submitTo(sim, (emit) => sent.forEach((event) => emit(event)));
      expect(events).to.eql(sent);
      expect(events.filter((event) => sent.includes(event))).to.eql([]);
    }),
  );

  for (const [what, between, cause] of [
    ['holds a function', (emit) => emit({ undo() {} }), /log index \d+.*structuredClone/s],
    [
      'has a getter that throws',
      (emit) => emit(Object.defineProperty({}, 'x', { enumerable: true, get: () => expect.fail('mine') })),
      /mine/,
    ],
    ['comes after apply', (emit) => Promise.resolve().then(() => emit(1)), /inside apply/],
  ]) {
    it(
      `is logged as lost, and its command completes, if it ${what}`,
      simulated(
        async (sim) => {
          const { events, errors } = await submitTo(sim, between);
          expect([events.length, errors.length]).to.eql([0, 1]);
          expect(errors[0]).to.match(cause);
        },
        { errors: /event of machine "m" was not delivered/ },
      ),
    );
  }
});

describeOnBoth('events', () => {
  const machines = { m: stepper((emit, command) => emit(command)) };

  function listenTo(channel) {
    const heard = [];
    channel.machine('m').on('event', (event) => heard.push(`event ${event}`));
    const hear = (what, { replayed }) => heard.push(replayed ? `replayed ${what}` : what);
    new ReplicatedMap(channel, 'map').on('change', ({ key }, details) => hear(`key ${key}`, details));
    new Election(channel, 'old').on('change', (_, details) => hear('leader old', details));
    new Election(channel, 'new').on('change', (_, details) => hear('leader new', details));
    return heard;
  }

  async function cause(channel, word) {
    await channel.machine('m').submit(word);
    await new ReplicatedMap(channel, 'map').set(word, 1);
    await new Promise((elected) => new Election(channel, word).lead(elected).catch(() => {}));
  }

  for (const [way, stackOf] of [
    ['the log', () => protocol.stack],
    ['a snapshot', snapshotting],
  ]) {
    for (const isNew of [true, false]) {
      it(
        `do not look new to a member that ${isNew ? 'joins' : 'restarts'}, and catches up by ${way}`,
        simulated(async (sim) => {
          const [leader, follower] = await quietCluster(sim, stackOf(), undefined, { machines });
          await cause(leader, 'old');
          await increment(leader, 100);
          const options = isNew ? { name: 'D', properties: { learner: true } } : { name: follower.name };
          const member = await sim.open(stackOf(), { ...options, machines });
          const heard = listenTo(member);
          await member.connect();
          await member.ready();
          await cause(leader, 'new');
          await sim.sleep(100);
          expect(heard).to.eql([
            'replayed key old',
            'replayed leader old',
            'event new',
            'key new',
            'leader new',
          ]);
        }),
      );
    }
  }

  it(
    'are not marked at a running member that falls behind, and catches up by a snapshot',
    simulated(async (sim) => {
      const [leader, follower] = await quietCluster(sim, snapshotting(), undefined, { machines });
      const heard = listenTo(follower);
      sim.isolate(follower);
      await sim.sleep(12_000);
      await cause(leader, 'new');
      await increment(leader, 100);
      sim.heal();
      await sim.until(() => heard.length >= 2);
      expect(heard).to.eql(['key new', 'leader new']);
    }),
  );
});
