import { Counter } from '../../lib/index.js';
import { join, leaderFirst } from './sim.js';
import { stackWith } from './stacks.js';

export const FIVE = [...'ABCDE'];

/** Takes a snapshot after every few commands. */
export const snapshotting = (changes = {}) =>
  stackWith('raft', { RAFT: { max_log_size: 2000, segment_size: 2000 }, ...changes });

export const counterAt = (channel) => new Counter(channel, 'count');

/** A quiet cluster, its leader first. */
export async function quietCluster(sim, stack = 'raft', names = undefined, options = undefined) {
  const channels = await sim.cluster(stack, names, options);
  await sim.sleep(200);
  return leaderFirst(sim, channels);
}

export const isRaft = (packet, ...types) => types.includes(packet.header('RAFT')?.type);

/** One after another, so that each is an entry of its own. */
export async function increment(channel, times) {
  for (let done = 0; done < times; done++) await counterAt(channel).add(1);
}

/** Makes sure who wins the next election, by losing all others' requests. Returns a function that stops this. */
export const favour = (sim, { name }) =>
  sim.intercept((packet) => packet.from !== name && isRaft(packet, 'requestVote'));

/** Every member that has acted as leader, by term. */
export function leadersByTerm(sim) {
  const leaders = new Map();
  sim.intercept((packet) => {
    if (!isRaft(packet, 'heartbeat', 'append')) return;
    const { term } = packet.header('RAFT').from;
    leaders.set(term, (leaders.get(term) ?? new Set()).add(packet.from));
  });
  return leaders;
}

export const contestedTerms = (leaders) => [...leaders].filter(([, claimants]) => claimants.size > 1);

export async function joinAsLearner(sim, name, stack = 'raft', options = {}) {
  const learner = await join(sim, stack, name, { ...options, properties: { learner: true } });
  await learner.ready();
  return learner;
}
