import { consensusStack } from './consensus.js';
import { leaderFirst } from './sim.js';

export const namesUpTo = (count) => Array.from({ length: count }, (_, place) => `m${place}`);

/** Counts the messages that match, by sender, for that long. Resolves to the most that one member sent in a second. */
export async function busiestRate(sim, matches, durationMs = 4000) {
  const counts = new Map();
  const stop = sim.intercept((packet) => {
    if (matches(packet)) counts.set(packet.from, (counts.get(packet.from) ?? 0) + 1);
  });
  await sim.sleep(durationMs);
  stop();
  return (1000 * Math.max(0, ...counts.values())) / durationMs;
}

/** Three voters and that many learners, with these options for the protocol under test. */
export async function startWithLearners(sim, learners, options) {
  const members = namesUpTo(3);
  const hosts = members.map((_, place) => `127.0.0.1:${7800 + place}`);
  const channels = [];
  for (const [place, name] of namesUpTo(members.length + learners).entries()) {
    const properties = { hosts, bind_port: 7800 + place, members, learner: !members.includes(name) };
    channels.push(await sim.open(consensusStack(options), { name, properties }));
  }
  await Promise.all(channels.map((channel) => channel.connect()));
  const [leader, ...others] = await leaderFirst(sim, channels);
  return { leader, followers: others.slice(0, 2), learners: others.slice(2) };
}
