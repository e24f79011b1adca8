import { expect } from 'chai';
import { ZabChecker } from '../../lib/simulation/index.js';
import { chaos } from '../support/chaos.js';
import { lockWatch } from '../support/locks.js';
import { contestedTerms, describeOnBoth, leadersByTerm, protocol } from '../support/consensus.js';
import { leaderFirst, simulated } from '../support/sim.js';
import { stackWith } from '../support/stacks.js';

/** Every command ever applied, in order. Each call's answer is a place in that order. */
class Journal {
  ids = [];
  latestTime = 0;

  apply({ id }, { time }) {
    if (time < this.latestTime) this.ids.push('time went back');
    this.latestTime = time;
    return this.ids.push(id);
  }

  query(what) {
    return what === 'all' ? this.ids : this.ids.length;
  }

  *snapshot() {
    for (let at = 0; at < this.ids.length; at += 100) yield [this.latestTime, this.ids.slice(at, at + 100)];
  }

  restore([latestTime, ids]) {
    this.latestTime = latestTime;
    this.ids.push(...ids);
  }
}

async function underFaults(sim) {
  const { random } = sim;
  const members = [...'ABCDE'].slice(0, random.pick([1, 2, 3, 3, 3, 4, 5, 5]));
  const names = random.chance(0.3) ? [...members, 'O'] : members;
  const voteless = protocol.stack === 'zab' ? { observers: 'O' } : { learner: true };
  const stack = stackWith(protocol.stack, {
    UNICAST: { window_size: random.pick([2000, 2_000_000]) },
    FRAG: { frag_size: random.pick([500, 60_000]) },
    [protocol.layer]: {
      max_log_size: random.pick([2000, 20_000, 16_000_000]),
      segment_size: random.pick([3000, 100_000]),
    },
    REPLICA: { session_timeout: random.pick([2000, 60_000]) },
  });
  if (random.chance(0.25)) stack.protocols[0].protocol = 'UDP';
  const locks = lockWatch(sim);
  const calls = [];
  const leaders = leadersByTerm(sim);
  const zabChecker = new ZabChecker(sim);
  let calling = true;
  /** The greatest place that any finished call has seen. */
  let seen = 0;

  async function call(channel) {
    const journal = channel.machine('journal');
    const id = random.chance(0.7) ? calls.length : undefined;
    const entry = { id, channel, floor: seen };
    calls.push(entry);
    const options = { timeout: random.pick([5, 500, 30_000, 30_000]) };
    const padding = 'x'.repeat(random.pick([0, 0, 0, 1500]));
    try {
      entry.place = await (id === undefined
        ? journal.query('length', options)
        : journal.submit({ id, padding }, options));
      seen = Math.max(seen, entry.place);
    } catch (error) {
      entry.code = error.code;
    }
  }

  const callers = [];
  async function keepCalling(channel) {
    while (calling && sim.channel(channel) === channel) {
      for (let burst = random.pick([1, 1, 6]); burst > 0; burst--) callers.push(call(channel));
      await sim.sleep(random.fraction() * random.pick([5, 400]));
    }
  }

  async function start(name) {
    Object.assign(sim.disk(name), {
      latencyMs: random.pick([0.2, 0.2, 10]),
      shortWrites: random.chance(0.2),
    });
    const properties = { members, ...(name === 'O' && voteless), bind_port: 7800 + names.indexOf(name) };
    const channel = await sim.open(stack, { name, properties, machines: { journal: () => new Journal() } });
    void channel.connect().catch((error) => expect(error.code).to.equal('CLOSED'));
    void keepCalling(channel);
    void locks.contend(channel, () => calling);
  }

  const errands = [];
  const mayFail = ({ code }) =>
    expect(code).to.be.oneOf(['CHANGE_REFUSED', 'OUTCOME_UNKNOWN', 'TIMEOUT', 'CLOSED', 'NOT_CONNECTED']);
  const down = new Set();
  const restarts = [];
  const restartAfter = (stop) => (name) => {
    if (down.has(name)) return;
    down.add(name);
    const pause = random.fraction() * random.pick([10, 3000]);
    const restart = Promise.resolve(stop(name))
      .then(() => sim.sleep(pause))
      .then(() => start(name));
    restarts.push(restart.then(() => down.delete(name)));
  };
  const crash = restartAfter((name) =>
    sim.crash(name, { keepUnsynced: random.chance(0.3), silently: random.chance(0.3) }),
  );
  const crashInMidWrite = (name) => {
    let changesLeft = random.integer(1, 20);
    sim.disk(name).beforeChange = () => calling && --changesLeft === 0 && crash(name);
  };
  const crashLeader = () =>
    names.filter((name) => sim.channel(name).status().role === 'leader').forEach(crash);
  const isolateLeader = () =>
    names.filter((name) => sim.channel(name).status().role === 'leader').forEach((name) => sim.isolate(name));

  for (const name of names) await start(name);
  if (random.chance(0.7)) await sim.sleep(500);
  await chaos(sim, names, 20_000, [
    crash,
    crashInMidWrite,
    crashLeader,
    (name) =>
      errands.push(
        sim
          .channel(name)
          .transferLeadership(random.pick([undefined, ...names]), { timeout: 3000 })
          .catch(mayFail),
      ),
    (name) => {
      const change = random.pick(['addVoter', 'removeVoter']);
      errands.push(sim.channel(name)[change](random.pick(names), { timeout: 3000 }).catch(mayFail));
    },
    isolateLeader,
    () => random.chance(0.3) && names.forEach(crash),
    restartAfter((name) => sim.channel(name).close()),
  ]);
  calling = false;
  await Promise.all(restarts);
  for (const name of names) sim.disk(name).latencyMs = 0.2;
  await Promise.all([...callers, ...errands]);

  const channels = await leaderFirst(
    sim,
    names.map((name) => sim.channel(name)),
  );
  await sim.sleep(20_000);
  const [ids, ...copies] = await Promise.all(
    channels.map((channel) => channel.machine('journal').query('all')),
  );
  for (const copy of copies) expect(copy).to.eql(ids);
  expect(contestedTerms(leaders)).to.eql([]);
  zabChecker.verify();
  checkHistory(calls, ids);
  locks.verify();

  await Promise.all(channels.map((channel) => channel.close()));
  expect(names.map((name) => sim.handles(name))).to.eql(names.map(() => 0));
}

function checkHistory(calls, ids) {
  const places = new Map(ids.map((id, index) => [id, index + 1]));
  expect(places.size, 'distinct commands').to.equal(ids.length);
  expect(ids).not.to.include('time went back');
  const lastPlaces = new Map();
  for (const { id, channel, floor, place, code } of calls) {
    const isRead = id === undefined;
    const actual = isRead ? place : places.get(id);
    if (code) expect(code).to.be.oneOf(['TIMEOUT', 'CLOSED', isRead ? 'READ_OVERTAKEN' : 'OUTCOME_UNKNOWN']);
    if (code !== 'OUTCOME_UNKNOWN')
      expect(actual, `the place of command ${id}, which ended with ${code}`).to.equal(place);
    if (actual === undefined) continue;
    // A command comes after all that it must follow. A read may come at the same place.
    const before = isRead ? actual : actual - 1;
    expect(before, 'a place after all calls that had finished').to.be.at.least(floor);
    expect(before, "a place after the channel's earlier calls").to.be.at.least(lastPlaces.get(channel) ?? 0);
    lastPlaces.set(channel, actual);
  }
}

describeOnBoth('replicated state under random faults', () => {
  it('is linearizable, applies each command once, and recovers', simulated(underFaults, { runs: 20 }));
});
