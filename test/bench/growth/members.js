import { quorateTrial } from '../node-trials.js';
import { increments, multicast } from '../workloads.js';
import { rowsAtSizes } from './rows.js';

const SIZES = [3, 5, 9];

export const trials = SIZES.flatMap((size) =>
  [
    { stack: 'tcp', workloads: [multicast(`growth.multicast.${size}`, 100)] },
    { stack: 'raft', workloads: [increments(`growth.increments.${size}`, 1024)] },
  ].map((trial) => quorateTrial({ ...trial, size, group: `${trial.stack}, ${size} members` })),
);

export const rows = [
  { label: 'Multicast, TCP, 100 B', prefix: 'growth.multicast', unit: 'deliveries/s per member' },
  { label: 'Increments, RAFT, 1024 in flight', prefix: 'growth.increments', unit: 'increments/s' },
].flatMap((row) => rowsAtSizes(SIZES, 'members', { ...row, better: 'higher' }));
