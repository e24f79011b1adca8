import { jgroupsTrial } from '../jgroups-trials.js';
import { withoutNamespace } from '../namespace.js';
import { quorateTrial, rawTrial } from '../node-trials.js';
import { multicast, roundTrips } from '../workloads.js';

const SIZES = [
  { name: '100 B', bytes: 100, goal: 2 },
  { name: '1 KB', bytes: 1000, goal: 1 },
];

const bothSizes = (prefix) => SIZES.map(({ bytes }) => multicast(`${prefix}.${bytes}`, bytes));
const totalOrder = multicast('sequencer.1000', 1000);

const WITH_SECRET = { secret: 'only for the benchmark' };

// JGroups drops what its bundler has no room for, and by default leaves Nagle's algorithm on.
const TCP_OPTIONS = ['TCP:bundler.capacity=200k', 'TCP:tcp_nodelay=true'];
const UDP_OPTIONS = ['UDP:bundler.capacity=200k'];

const warmTrial = (trial) => quorateTrial({ ...trial, warmed: Infinity });

export const title = 'Messages';

export const trials = [
  warmTrial({ stack: 'tcp', workloads: bothSizes('tcp') }),
  rawTrial({ kind: 'tcp', workloads: bothSizes('raw.tcp') }),
  warmTrial({
    stack: 'tcp',
    group: 'tcp with a secret',
    properties: WITH_SECRET,
    workloads: bothSizes('secret.tcp'),
  }),
  warmTrial({ stack: 'sequencer', workloads: [totalOrder] }),
  warmTrial({ stack: 'tcp', group: 'remote calls', workloads: [roundTrips('rpc')] }),
  rawTrial({ kind: 'echo', workloads: [roundTrips('raw.rpc')] }),
  jgroupsTrial({
    group: 'tcp',
    stacks: [
      { file: 'tcp-new.xml', edits: TCP_OPTIONS, workloads: bothSizes('tcp') },
      { file: 'tcp-new.xml', edits: [...TCP_OPTIONS, '+SEQUENCER'], workloads: [totalOrder] },
      { file: 'tcp-low-latency.xml', edits: ['rpc', '-TIME'], workloads: [roundTrips('rpc')] },
    ],
  }),
  warmTrial({ stack: 'udp', workloads: bothSizes('udp') }),
  rawTrial({ kind: 'udp', workloads: bothSizes('raw.udp') }),
  warmTrial({
    stack: 'udp',
    group: 'udp with a secret',
    properties: WITH_SECRET,
    workloads: [multicast('secret.udp.1000', 1000)],
  }),
  warmTrial({
    stack: 'udp',
    group: 'udp with IP multicast',
    properties: { mcast_addr: '239.9.9.9' },
    missing: withoutNamespace,
    workloads: bothSizes('mcast'),
  }),
  jgroupsTrial({
    group: 'udp',
    stacks: [
      { file: 'udp.xml', edits: UDP_OPTIONS, workloads: bothSizes('udp') },
      { file: 'udp-new.xml', edits: UDP_OPTIONS, workloads: bothSizes('udp') },
      { file: 'sequencer.xml', edits: UDP_OPTIONS, workloads: [totalOrder] },
      { file: 'udp-new.xml', edits: [...UDP_OPTIONS, '+SEQUENCER'], workloads: [totalOrder] },
    ],
  }),
];

const deliveries = { unit: 'deliveries/s per member', better: 'higher' };
const latency = { unit: 'ms', better: 'lower' };

const multicastRows = ({ name, bytes, goal }) => {
  const compared = (transport) => ({ ...deliveries, goal, relativeTo: `raw.${transport}.${bytes}` });
  return [
    { label: `Multicast, TCP, ${name}`, key: `tcp.${bytes}`, shortLabel: 'default', ...compared('tcp') },
    { label: `Multicast, UDP, ${name}`, key: `udp.${bytes}`, shortLabel: 'default', ...compared('udp') },
    {
      label: `Multicast, UDP with mcast_addr, ${name}`,
      key: `mcast.${bytes}`,
      peerKey: `udp.${bytes}`,
      ...compared('udp'),
    },
    {
      label: `Multicast, TCP with a secret, ${name}`,
      key: `secret.tcp.${bytes}`,
      relativeTo: `tcp.${bytes}`,
      ...deliveries,
    },
    { label: `Raw TCP sockets, ${name}`, key: `raw.tcp.${bytes}`, shortLabel: 'raw TCP', ...deliveries },
    { label: `Raw UDP sockets, ${name}`, key: `raw.udp.${bytes}`, shortLabel: 'raw UDP', ...deliveries },
  ];
};

export const rows = [
  ...SIZES.flatMap(multicastRows),
  {
    label: 'Multicast, UDP with a secret, 1 KB',
    key: 'secret.udp.1000',
    relativeTo: 'udp.1000',
    ...deliveries,
  },
  {
    label: 'Total order, 1 KB',
    key: 'sequencer.1000',
    goal: 1.25,
    relativeTo: 'raw.udp.1000',
    ...deliveries,
  },
  { label: 'RPC round trip, p50', key: 'rpc.p50', goal: 1, relativeTo: 'raw.rpc.p50', ...latency },
  { label: 'RPC round trip, p99', key: 'rpc.p99', goal: 1, relativeTo: 'raw.rpc.p99', ...latency },
  { label: 'Raw TCP round trip, p50', key: 'raw.rpc.p50', shortLabel: 'raw TCP', ...latency },
  { label: 'Raw TCP round trip, p99', key: 'raw.rpc.p99', shortLabel: 'raw TCP', ...latency },
];
