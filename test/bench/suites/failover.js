import { allServing, nextWrite } from '../next-write.js';
import { callAll } from '../processes.js';
import { rate } from '../rate.js';
import { embeddedRaft } from '../servers/embedded.js';
import { etcd } from '../servers/etcd.js';
import { apacheZooKeeper, zkServer } from '../servers/zookeeper.js';
import { leaderOf } from '../workloads.js';

/** A JVM gets no more than these few seconds: writes do not warm up the code of an election, which runs once. */
function warmUp(members, { warmUpMs }) {
  async function keepWriting(state, lane) {
    while (state.running) await members[lane].call('write');
  }
  return rate({ warmUpMs, measureMs: 0 }, members.length, keepWriting, () => 0);
}

const leaderGets = (signal) => (withMembers, settings) =>
  withMembers(settings, async (members) => {
    await allServing(members);
    await warmUp(members, settings);
    const leader = await leaderOf(members);
    const survivors = members.filter((member) => member !== leader);

    const start = performance.now();
    process.kill(leader.pid, signal);
    await nextWrite(survivors);
    const elapsedMs = performance.now() - start;

    if (!(await callAll(survivors, 'role')).includes('leader'))
      throw new Error('A write was acknowledged, and no survivor leads.');
    // A frozen process would never answer the request to stop.
    if (signal === 'SIGSTOP') process.kill(leader.pid, 'SIGKILL');
    return elapsedMs;
  });

function coldStart(withMembers, settings) {
  const start = performance.now();
  return withMembers(settings, async (members) => {
    await nextWrite(members);
    return performance.now() - start;
  });
}

const OURS = [
  { name: 'zk-server', prefix: 'failover.zk', contender: zkServer },
  { name: 'RAFT', prefix: 'failover.raft', contender: embeddedRaft },
];

const EVENTS = [
  {
    label: 'Leader killed, to the next write',
    event: 'killed',
    time: leaderGets('SIGKILL'),
    peer: apacheZooKeeper,
    goal: 3,
  },
  {
    label: 'Leader frozen, to the next write',
    event: 'frozen',
    time: leaderGets('SIGSTOP'),
    // ZooKeeper waits for `syncLimit` ticks, which is 10 s.
    peer: etcd,
    goal: 1,
  },
  {
    label: 'Cold start of three, to the first write',
    event: 'cold',
    time: coldStart,
    peer: etcd,
    goal: 1,
  },
];

const trialOf = ({ withMembers, ...contender }, key, time) => ({
  ...contender,
  group: key,
  figures: [key],
  launch: async (settings) => ({ [key]: await time(withMembers, settings) }),
});

export const title = 'Failover and start';

// A launch each, since every event spends its cluster.
export const trials = EVENTS.flatMap(({ event, time, peer }) => [
  ...OURS.map(({ prefix, contender }) => trialOf(contender, `${prefix}.${event}`, time)),
  trialOf(peer, `failover.${event}`, time),
]);

// These are counted during the full loads of other suites.
const ELECTIONS = [
  { label: 'Elections under increments, RAFT, 1024 in flight', key: 'elections.raft' },
  { label: 'Elections under increments, ZAB, 1024 in flight', key: 'elections.zab' },
  { label: 'Elections under writes, zk-server, 1024 in flight', key: 'elections.zk' },
];

export const rows = [
  ...EVENTS.flatMap(({ label, event, peer, goal }) =>
    OURS.map(({ name, prefix }) => ({
      label: `${label}, ${name}`,
      key: `${prefix}.${event}`,
      peerKey: `failover.${event}`,
      against: peer.system,
      goal,
      unit: 'ms',
      better: 'lower',
    })),
  ),
  ...ELECTIONS.map((row) => ({ ...row, unit: 'elections', better: 'lower' })),
];
