import { stackWith, withLayer } from '../support/stacks.js';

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
];

/** Each seed leaves some out, so that the rest strike often and together. */
export const someOf = (random, items, chance) => {
  const some = items.filter(() => random.chance(chance));
  return some.length > 0 ? some : [random.pick(items)];
};

/** The shipped stack, often with limits so small and timeouts so short that a few seconds reach them. */
function stackOf(random, ready, windowBytes) {
  const hasty = random.chance(0.7);
  const window = { window_size: windowBytes, ...(hasty && { max_block_time: 2000 }) };
  const log = {
    max_log_size: random.pick([1500, 1500, 20_000, 16e6]),
    segment_size: random.pick([3000, 100_000]),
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
    REPLICA: { session_timeout: random.pick([1000, 2000, 10_000]) },
  });
  return random.chance(0.1)
    ? withLayer(stack, random.pick(['FD_ALL', 'FRAG']), { protocol: 'COMPRESS' })
    : stack;
}

/** All that a seed decides before anything runs. */
export function planOf(random) {
  const world = random.pick(WORLDS);
  const ready = world.split(' ').at(-1);
  const isZooKeeper = world !== ready;
  const names = [...'ABCDEFG'].slice(0, random.pick([1, 2, 3, 3, 3, 3, 3, 3, 4, 4, 5, 5, 5, 6, 7]));
  const isDurable = ready === 'raft' || ready === 'zab';
  const voters = isDurable && names.length > 3 && random.chance(0.3) ? names.slice(0, -1) : names;
  const windowBytes = random.pick([2000, 50_000, 2_000_000]);
  const onTop = ['journal', 'journal', 'blocks', 'locks', 'objects', 'messages'];
  const sometimes = (names, chance) => names.filter(() => random.chance(chance));
  const workloads = isZooKeeper
    ? ['zookeeper']
    : GROUPS.includes(ready)
      ? ['messages', ...sometimes(['calls'], 0.4)]
      : [...someOf(random, onTop, 0.3), ...sometimes(['election', 'mirror'], 0.12)];
  return {
    world,
    ready,
    isZooKeeper,
    isDurable,
    hasConsensus: !GROUPS.includes(ready),
    names: isZooKeeper ? names.map((_, place) => `server.${place + 1}`) : names,
    voterCount: voters.length,
    windowBytes,
    stack: stackOf(random, ready, windowBytes),
    secret: random.chance(0.005) ? 'the secret of this cluster' : undefined,
    workloads: [...new Set(workloads)],
    stormMs: random.pick([1000, 1500, 1500, 2000, 2000, 2500, 2500, 3000, 4000, 8000]),
    /** How long callers pause, at most. */
    paceMs: random.pick([60, 200, 200, 400]) * Math.max(1, names.length / 3),
  };
}

export const describePlan = ({ world, names, workloads }) =>
  `${world}, ${names.length} members, ${workloads.join(' and ')}`;
