import { setTimeout as sleep } from 'node:timers/promises';
import { Channel, ReplicatedMap } from 'quorate';
import { serve } from '../../../dist/lib/cli/demo/remote.js';
import { snapshotCalls } from '../snapshots.js';
import { checkEqual, KEYS, VALUES } from './data.js';
import { lockCalls } from './locks.js';
import { machineCalls, OWN_CODE } from './machines.js';
import { mapCalls } from './map.js';
import { scheduleCalls } from './schedules.js';

const FILL_IN_FLIGHT = 1024;

let channel;
const channelOf = () => channel;

serve({
  async start(stack, name, properties, size) {
    channel = await Channel.open(stack, { name, properties, ...OWN_CODE });
    await channel.connect('bench');
    await channel.ready();
    while (channel.view.members.length < size) await sleep(10);
  },

  role: () => channel.status().role,

  close: () => channel.close(),

  /** One command for each entry. */
  async writeEntries(count) {
    const map = new ReplicatedMap(channel, 'bench');
    const { make } = VALUES.text(100);
    let next = 0;
    const write = async () => {
      while (next < count) await map.set(KEYS.short(next), make(next++));
    };
    await Promise.all(Array.from({ length: FILL_IN_FLIGHT }, write));
  },

  async checkEntries(count) {
    checkEqual('The size of the map', await new ReplicatedMap(channel, 'bench').size(), count);
  },

  ...snapshotCalls(channelOf),
  ...mapCalls(channelOf),
  ...lockCalls(channelOf),
  ...scheduleCalls(channelOf),
  ...machineCalls(channelOf),
});
