import { Lock } from '../../lib/index.js';
import { join } from './sim.js';

/** Starts one elastic member for each letter, all at once, and waits until they are ready. */
export async function start(sim, names, properties = {}) {
  const channels = await Promise.all([...names].map((name) => join(sim, 'elastic', name, { properties })));
  await Promise.all(channels.map((channel) => channel.ready({ timeout: 5000 })));
  return channels;
}

export const voterCount = (channel) => channel.status().voters.length;
export const tokenAt = (channel) => new Lock(channel, 'l').run(({ token }) => token);
