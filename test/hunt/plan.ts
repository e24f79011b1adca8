import { stackWith, withLayer } from '../support/stacks.js';
import { lastingPlanOf } from './lasting.js';

export const RESET_AFTER_MS = 3000;
export const GROUPS = ['tcp', 'udp', 'sequencer'];

const WORLDS = [
  ...['tcp', 'udp', 'udp', 'sequencer', 'sequencer'],
  ...[
    'raft',
    'raft',
    'raft',
    'raft',
    'raft',
    'zab',
    'zab',
    'zab',
    'zab',
    'zab',
    'elastic',
    'elastic',
    'elastic',
  ],
  ...['zookeeper on zab', 'zookeeper on raft'],
  ...['raft', 'raft', 'zab', 'zab', 'elastic', 'elastic'].map((ready) => `disasters on ${ready}`),
  ...['churn on elastic', 'churn on elastic', 'churn on elastic'],
];

/** What goes beyond the loss of a minority, by stack. A run has few, so that little excuses a lost write. */
const DISASTERS = {
  durable: [
    'wipeAny',
    'wipeMajority',
    'absentee',
    'dnsOutage',
    'restore',
    'forceByMistake',
    'rollBack',
    'damageAnyTail',
    'wildClock',
  ],
  elastic: ['crashAny', 'crashMajority', 'dnsOutage', 'hide', 'forceByMistake', 'wildClock'],
};

/** After these, two sides may grant one lock until they meet, or a grant may be forgotten. */
const BREAK_LOCKS = ['forceByMistake', 'hide', 'rollBack', 'damageAnyTail'];

function disasterPlanOf(random, { isDurable }) {
  const kinds = DISASTERS[isDurable ? 'durable' : 'elastic'];
  const disasters = [...new Set(Array.from({ length: random.integer(1, 3) }, () => random.pick(kinds)))];
  return {
    disasters,
    workloads: ['survival', ...(disasters.some((kind) => BREAK_LOCKS.includes(kind)) ? [] : ['locks'])],
    resets: !isDurable && random.chance(0.4),
    recovers: random.chance(0.6),
    faultsMs: random.pick([3000, 5000, 8000, 12_000]),
    paceMs: random.pick([200, 600]),
  };
}

/** `placement`: on one host with no settings, on one host with a list, or each on a host of its own. */
const churnPlanOf = (random, { length }) => ({
  placement: random.pick(['loopback', 'loopback', 'listed', 'hosts']),
  voterCount: length > 2 && random.chance(0.3) ? length - 1 : length,
  workloads: ['healing', 'locks'],
  faultsMs: random.pick([2000, 4000, 8000]),
  paceMs: random.pick([100, 400]) * Math.max(1, length / 3),
});

/** Workers that share a directory. No number of crashes excuses a lost write, so the strict workloads run. */
const workersPlanOf = (random) => ({
  world: 'workers on elastic',
  sharesDirectory: true,
  placement: random.pick(['loopback', 'loopback', 'listed']),
  workloads: [
    ...someOf(random, ['journal', 'blocks', 'locks'], 0.6),
    ...['election', 'mirror'].filter(() => random.chance(0.12)),
  ],
});

/** Each seed leaves some out, so that the rest strike often and together. */
export const someOf = (random, items, chance) => {
  const some = items.filter(() => random.chance(chance));
  return some.length > 0 ? some : [random.pick(items)];
};

/** The shipped stack, often with limits so small and timeouts so short that a few seconds reach them. */
function stackOf(random, ready, windowBytes, isDisaster) {
  const hasty = random.chance(0.7);
  const window = { window_size: windowBytes, ...(hasty && { max_block_time: 2000 }) };
  const log = {
    max_log_size: random.pick([1500, 1500, 20_000, 16e6]),
    segment_size: random.pick([3000, 100_000]),
    // Otherwise the faults would often be over before there is a cluster.
    ...(!isDisaster && { founding_wait: 0 }),
  };
  const datagrams = random.pick([{}, { mcast_addr: '239.1.1.1' }, { datagram_size: 1400 }]);
  const stack = stackWith(ready, {
    TCP: !GROUPS.includes(ready) && ready !== 'elastic' && random.chance(0.2) ? { protocol: 'UDP' } : {},
    UDP: datagrams,
    FD_ALL: hasty ? { interval: 300, timeout: 1200 } : {},
    NAKACK: window,
    UNICAST: window,
    GMS: hasty ? { flush_timeout: 1500 } : {},
    SEQUENCER: { window_size: windowBytes },
    FRAG: { frag_size: random.pick([500, 60_000, 60_000]) },
    RAFT: log,
    ZAB: log,
    PRIMARY: { reset_after: RESET_AFTER_MS },
    REPLICA: { session_timeout: random.pick([1000, 2000, isDisaster ? RESET_AFTER_MS : 10_000]) },
  });
  return random.chance(0.1)
    ? withLayer(stack, random.pick(['FD_ALL', 'FRAG']), { protocol: 'COMPRESS' })
    : stack;
}

/** All that a seed decides before anything runs. */
export function planOf(random) {
  const world = random.pick(WORLDS);
  const ready = world.split(' ').at(-1);
  const isZooKeeper = world.startsWith('zookeeper');
  const isDisaster = world.startsWith('disasters');
  const isChurn = world.startsWith('churn');
  const names = [...'ABCDEFG'].slice(
    0,
    random.pick(isDisaster ? [1, 2, 3, 3, 3, 3, 4, 5] : [1, 2, 3, 3, 3, 3, 3, 3, 4, 4, 5, 5, 5, 6, 7]),
  );
  const isDurable = ready === 'raft' || ready === 'zab';
  const voters = isDurable && names.length > 3 && random.chance(0.3) ? names.slice(0, -1) : names;
  const windowBytes = random.pick([2000, 50_000, 2_000_000]);
  const onTop = ['journal', 'journal', 'clients', 'blocks', 'locks', 'objects', 'messages'];
  const sometimes = (names, chance) => names.filter(() => random.chance(chance));
  const workloads = isZooKeeper
    ? ['zookeeper']
    : GROUPS.includes(ready)
      ? ['messages', ...sometimes(['calls'], 0.4)]
      : [
          ...someOf(random, onTop, 0.3),
          ...sometimes(['election', 'mirror', 'schedule', 'semaphore', 'watch'], 0.12),
        ];
  const plan = {
    world,
    ready,
    isZooKeeper,
    isDurable,
    hasConsensus: !GROUPS.includes(ready),
    names: isZooKeeper ? names.map((_, place) => `server.${place + 1}`) : names,
    voterCount: voters.length,
    windowBytes,
    stack: stackOf(random, ready, windowBytes, isDisaster || isChurn),
    secret: random.chance(0.005) ? 'the secret of this cluster' : undefined,
    workloads: [...new Set(workloads)],
    faultsMs: random.pick([1000, 1500, 1500, 2000, 2000, 2500, 2500, 3000, 4000, 8000]),
    /** How long callers pause, at most. */
    paceMs: random.pick([60, 200, 200, 400]) * Math.max(1, names.length / 3),
    ...(isDisaster && disasterPlanOf(random, { isDurable })),
    ...(isChurn && churnPlanOf(random, names)),
    ...(isChurn && random.chance(0.4) && workersPlanOf(random)),
  };
  const whole = { ...plan, ...lastingPlanOf(random, plan) };
  // Without relays, every cut reaches the protocols themselves.
  const relay = whole.lasting === 'partial partition' || random.chance(0.6);
  const [transport, ...above] = whole.stack.protocols;
  return { ...whole, stack: { protocols: [{ ...transport, relay }, ...above] } };
}

export const describePlan = ({ world, names, workloads, disasters = [], lasting = [] }) =>
  `${world}, ${names.length} members, ${[...workloads, ...disasters].concat(lasting).join(' and ')}`;
