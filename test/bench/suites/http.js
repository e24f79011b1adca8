import { httpLoad } from '../http-load.js';
import { quorateTrial } from '../node-trials.js';
import { leaderOf } from '../workloads.js';

const CASES = [
  { label: 'HTTP, bare node:http', key: 'http.bare', stack: 'raft', method: 'bare' },
  { label: 'HTTP, object reads', key: 'http.reads', stack: 'raft', method: 'balance' },
  { label: 'HTTP, object updates on raft', key: 'http.updates.raft', stack: 'raft', method: 'deposit' },
  {
    label: 'HTTP, object updates on elastic',
    key: 'http.updates.elastic',
    stack: 'elastic',
    method: 'deposit',
  },
];

const requests = (key, method) => ({
  figures: [key],
  async run(members, timing) {
    const leader = await leaderOf(members);
    return { [key]: await httpLoad(timing, await leader.call('listen', method === 'bare'), method) };
  },
});

export const title = 'Replicated objects over HTTP';

// A launch each, since the load checks every reply against an account that began empty.
export const trials = CASES.map(({ key, stack, method }) =>
  quorateTrial({ stack, group: key, workloads: [requests(key, method)] }),
);

export const rows = CASES.map(({ label, key, method }) => ({
  label,
  key,
  unit: 'requests/s',
  better: 'higher',
  ...(method === 'bare' ? { shortLabel: 'bare' } : { relativeTo: 'http.bare' }),
}));
