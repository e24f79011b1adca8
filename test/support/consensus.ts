import { Counter } from '../../lib/index.js';
import { join, leaderFirst } from './sim.js';
import { stackWith } from './stacks.js';

export const FIVE = [...'ABCDE'];

const PROTOCOLS = [
  {
    stack: 'raft',
    layer: 'RAFT',
    messages: {
      entries: ['append'],
      heartbeat: ['heartbeat'],
      ack: ['appended', 'heartbeatResponse'],
      candidacy: ['requestVote'],
    },
  },
  {
    stack: 'zab',
    layer: 'ZAB',
    messages: {
      entries: ['proposals', 'commit'],
      heartbeat: ['ping'],
      ack: ['ack', 'pong'],
      candidacy: ['notification'],
    },
  },
];

/** The protocol under test, which the helpers here use. Outside of the two `describe` functions it is RAFT. */
export const protocol = { ...PROTOCOLS[0] };

function describeOn(chosen, title, body) {
  const choose = (one) => () => void Object.assign(protocol, one);
  describe(`${title}, on ${chosen.layer}`, () => {
    beforeEach(choose(chosen));
    after(choose(PROTOCOLS[0]));
    body();
  });
}

export const describeOnBoth = (title, body) => PROTOCOLS.forEach((one) => describeOn(one, title, body));
export const describeOnZab = (title, body) => describeOn(PROTOCOLS[1], title, body);

/** The protocol's ready stack, with options for its own layer and for others. */
export const consensusStack = (options = {}, changes = {}) =>
  stackWith(protocol.stack, { [protocol.layer]: options, ...changes });

/** The `local` stack, with its one line of consensus swapped. */
export const isolatedStack = () => stackWith('local', { RAFT: { protocol: protocol.layer } });

/** Takes a snapshot after every few commands. */
export const snapshotting = (changes = {}) =>
  consensusStack({ max_log_size: 2000, segment_size: 2000 }, changes);

export const counterAt = (channel) => new Counter(channel, 'count');

/** A quiet cluster, its leader first. */
export async function quietCluster(sim, stack = protocol.stack, names = undefined, options = undefined) {
  const channels = await sim.cluster(stack, names, options);
  await sim.sleep(200);
  return leaderFirst(sim, channels);
}

export const headerOf = (packet) => packet.header(protocol.layer);

/** Whether the packet is one of the protocol's messages, named by its type or by its purpose. */
export const carries = (packet, ...kinds) =>
  kinds.flatMap((kind) => protocol.messages[kind] ?? kind).includes(headerOf(packet)?.type);

/** One after another, so that each is an entry of its own. */
export async function increment(channel, times) {
  for (let done = 0; done < times; done++) await counterAt(channel).add(1);
}

/** Makes sure who wins RAFT's next election, by losing all others' requests. Returns a function that stops this. */
export const favour = (sim, { name }) =>
  sim.intercept((packet) => packet.from !== name && carries(packet, 'candidacy'));

/** Every member that has acted as leader, by term. */
export function leadersByTerm(sim) {
  const leaders = new Map();
  sim.intercept((packet) => {
    if (!carries(packet, 'heartbeat', 'entries') || headerOf(packet).hasEpoch === false) return;
    const { term } = headerOf(packet).from;
    leaders.set(term, (leaders.get(term) ?? new Set()).add(packet.from));
  });
  return leaders;
}

export const contestedTerms = (leaders) => [...leaders].filter(([, claimants]) => claimants.size > 1);

export async function joinAsLearner(sim, name, stack = protocol.stack, options = {}) {
  const learner = await join(sim, stack, name, { ...options, properties: { learner: true } });
  await learner.ready();
  return learner;
}
