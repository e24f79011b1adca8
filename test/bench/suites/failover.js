import { allServing, nextWrite } from '../next-write.js';
import { quorateTrial } from '../node-trials.js';
import { callAll } from '../processes.js';
import { rate } from '../rate.js';
import { embeddedRaft } from '../servers/embedded.js';
import { etcd } from '../servers/etcd.js';
import { apacheZooKeeper, zkServer } from '../servers/zookeeper.js';
import { leaderOf } from '../workloads.js';

const FULL_LOAD = 1024;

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
    peers: [{ contender: apacheZooKeeper, goal: 3 }, { contender: etcd }],
  },
  {
    label: 'Leader frozen, to the next write',
    event: 'frozen',
    time: leaderGets('SIGSTOP'),
    // ZooKeeper waits for `syncLimit` ticks, which is 10 s.
    peers: [{ contender: etcd, goal: 1 }],
  },
  {
    label: 'Cold start of three, to the first write',
    event: 'cold',
    time: coldStart,
    peers: [{ contender: etcd, goal: 1 }],
  },
];

const trialOf = ({ withMembers, ...contender }, key, time) => ({
  ...contender,
  group: key,
  figures: [key],
  launch: async (settings) => ({ [key]: await time(withMembers, settings) }),
});

const STACKS = ['raft', 'zab'];

const electionsUnderLoad = (key) => ({
  figures: [key],
  async run(members, timing) {
    const latestTerm = async () => Math.max(...(await callAll(members, 'term')));
    const leader = await leaderOf(members);
    const before = await latestTerm();
    await leader.call('increment', timing, FULL_LOAD);
    return { [key]: (await latestTerm()) - before };
  },
});

export const title = 'Failover and start';

// A launch each, since every event spends its cluster.
export const trials = [
  ...EVENTS.flatMap(({ event, time, peers }) => [
    ...OURS.map(({ prefix, contender }) => trialOf(contender, `${prefix}.${event}`, time)),
    ...peers.map(({ contender }) => trialOf(contender, `failover.${event}`, time)),
  ]),
  ...STACKS.map((stack) =>
    quorateTrial({
      stack,
      group: `elections.${stack}`,
      workloads: [electionsUnderLoad(`elections.${stack}`)],
    }),
  ),
];

export const rows = [
  ...EVENTS.flatMap(({ label, event, peers }) =>
    peers.flatMap(({ contender, goal }) =>
      OURS.map(({ name, prefix }) => ({
        label: `${label}, ${name}`,
        key: `${prefix}.${event}`,
        peerKey: `failover.${event}`,
        against: contender.system,
        goal,
        unit: 'ms',
        better: 'lower',
      })),
    ),
  ),
  ...STACKS.map((stack) => ({
    label: `Elections under increments, ${stack.toUpperCase()}, ${FULL_LOAD} in flight`,
    key: `elections.${stack}`,
    unit: 'elections',
    better: 'lower',
  })),
];
