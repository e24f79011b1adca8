import { once } from 'node:events';
import { formatAddress } from '../../lib/core/address.js';
import { Client, Lock } from '../../lib/index.js';
import { tracked } from './sim.js';

export const addressesOf = (channels) =>
  channels.map((channel) => formatAddress(channel.status().self.address));

/** Connects a client on a host of its own, to one of these members at first. */
export const clientOf = (sim, channels, { name = 'X', ...options } = {}) =>
  sim.start(name, (env) => Client.connect(addressesOf(channels), { name, ...options, env }));

/** Holds the lock until it is lost, or `letGo` is called. */
export function hold(holder) {
  const done = new AbortController();
  const state = { grant: undefined, letGo: () => done.abort() };
  const work = (grant) =>
    Promise.race([once((state.grant = grant).signal, 'abort'), once(done.signal, 'abort')]);
  state.run = tracked(new Lock(holder, 'l').run(work));
  return state;
}
