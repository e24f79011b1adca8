import { LASTING } from './lasting.js';

/* The rare paths, by the sign that each leaves. A hunt that never reaches one says nothing about it. */

const BY_HEADER = {
  'RAFT rejected': 'RAFT log repair',
  'RAFT timeoutNow': 'leadership transfer',
  'ZAB timeoutNow': 'leadership transfer',
  'ZAB diff': 'ZAB DIFF',
  'ZAB trunc': 'ZAB TRUNC',
  'ZAB snap': 'ZAB SNAP',
};

const BY_LOG = {
  'snapshot install': /^Installed the leader's snapshot/,
  'torn write dropped': /torn|unfinished/i,
  'failed snapshot': /^Could not save a snapshot/,
  'shared directory taken': /^Took the data directory/,
  'leader gives up on its disk': /^The disk has not finished/,
};

/** The faults and the workloads note these themselves. */
const NOTED = [
  ...[...LASTING, 'relay'],
  ...[
    'restarted flush',
    'merge',
    'eviction of a live member',
    'full window',
    'voter change',
    'outcome unknown',
  ],
  ...[
    'lock lost',
    'client moved',
    "client's session ended",
    'occurrence run again',
    'retry by idempotency key',
    'stored reply to a copy',
    'wiped disk',
    'several members lost at once',
    'flipped bit',
    'bit flipped under a running member',
    'damage found',
  ],
  ...[
    'stop on a failing disk',
    'ZooKeeper session moved',
    'ZooKeeper session expired',
    'ZooKeeper watch restored',
  ],
  ...[
    'damaged tail',
    'wipe at any time',
    'older copy put back',
    'DNS outage',
    'wild clock',
    'restore',
    'reset',
  ],
  ...[
    'recovery by itself',
    'survivors of a majority',
    'power cut under all workers',
    'foundCluster',
    'forceQuorum',
    'stop with RIVAL_CLUSTER',
    'stop with COMMITS_LOST',
    'stop with DATA_DAMAGED',
  ],
];

export const PATHS = [...new Set([...Object.values(BY_HEADER), ...Object.keys(BY_LOG), ...NOTED])];

export function watchPaths({ sim, plan, fleet, paths }) {
  const layer = plan.ready === 'zab' ? 'ZAB' : 'RAFT';
  /** By member, the attempt at a view change that it last reported to, until that ends. */
  const attempts = new Map();
  sim.intercept((packet) => {
    const path = BY_HEADER[`${layer} ${packet.header(layer)?.type}`];
    if (path) paths.add(path);
    if (packet.recipient !== packet.to) paths.add('relay');
    const { type, attempt } = packet.header('GMS') ?? {};
    if (type !== 'report') return;
    if ((attempts.get(packet.from) ?? attempt) !== attempt) paths.add('restarted flush');
    attempts.set(packet.from, attempt);
  });
  fleet.observers.push((channel) => {
    attempts.delete(channel.name);
    channel.on('view', ({ merged, left }) => {
      attempts.delete(channel.name);
      if (merged) paths.add('merge');
      if (left.some(({ name, id }) => fleet.running.get(name)?.channel.status().self?.id === id))
        paths.add('eviction of a live member');
    });
  });
}

export function notePathsInLogs({ sim, paths }) {
  for (const { message, fields } of sim.logs) {
    for (const [path, sign] of Object.entries(BY_LOG)) if (sign.test(message)) paths.add(path);
    if (fields.voters?.altered) paths.add('voter change');
  }
}
