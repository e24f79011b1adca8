import { formatAddress } from '../../lib/core/address.js';
import { Client } from '../../lib/index.js';

export const addressesOf = (channels) =>
  channels.map((channel) => formatAddress(channel.status().self.address));

/** Connects a client on a host of its own, to one of these members at first. */
export const clientOf = (sim, channels, { name = 'X', ...options } = {}) =>
  sim.start(name, (env) => Client.connect(addressesOf(channels), { name, ...options, env }));
