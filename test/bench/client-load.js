// Loads a cluster through Quorate's client or etcd's, or from inside a member, with the same keys and values.
import { setTimeout as sleep } from 'node:timers/promises';
import { Channel, Client, ReplicatedMap } from 'quorate';
import { serve } from '../../dist/lib/cli/demo/remote.js';
import { callRate } from './replicated/calls.js';
import { checkEqual, KEYS, randomBelow } from './replicated/data.js';

const KEY_COUNT = 1000;
const keys = Array.from({ length: KEY_COUNT }, (_, number) => KEYS.short(number));
const VALUE = 'x'.repeat(100);

let channel;
/** What the load goes through, with `set`, `get` and `close`. */
let store;

function storeOn(host) {
  const map = new ReplicatedMap(host, 'bench');
  return { set: (key, value) => map.set(key, value), get: (key) => map.get(key), close: () => host.close() };
}

const randomKey = () => keys[randomBelow(KEY_COUNT)];

serve({
  async start(stack, name, properties, size) {
    channel = await Channel.open(stack, { name, properties });
    await channel.connect('bench');
    await channel.ready();
    while (channel.view.members.length < size) await sleep(10);
    store = storeOn(channel);
  },

  role: () => channel.status().role,

  address: () => `127.0.0.1:${channel.status().self.address.port}`,

  async connect(address) {
    store = storeOn(await Client.connect(address));
  },

  async connectToEtcd(url) {
    const etcd = new (await import('etcd3')).Etcd3({ hosts: url });
    store = {
      set: (key, value) => etcd.put(key).value(value).exec(),
      get: (key) => etcd.get(key).string(),
      close: () => etcd.close(),
    };
  },

  fill: () => Promise.all(keys.map((key) => store.set(key, VALUE))).then(() => undefined),

  set: (timing, inFlight) => callRate(timing, inFlight, () => store.set(randomKey(), VALUE)),

  get: (timing, inFlight) =>
    callRate(
      timing,
      inFlight,
      () => store.get(randomKey()),
      (value) => value === VALUE || checkEqual('A value', value, VALUE),
    ),

  /** Many clients in this process, each with one call in flight. */
  async setFromMany(timing, address, count) {
    const stores = [];
    const connect = async () => {
      while (stores.length < count)
        stores[stores.push(undefined) - 1] = storeOn(await Client.connect(address));
    };
    await Promise.all(Array.from({ length: 100 }, connect));
    const perSecond = await callRate(timing, count, (lane) => stores[lane].set(randomKey(), VALUE));
    await Promise.all(stores.map(({ close }) => close()));
    return perSecond;
  },

  close: () => store.close(),
});
