import { Channel, Counter, ReplicatedMap, type Properties } from '../../index.js';
import { serve } from './remote.js';

/* One process of the demo. Each order takes a number from a counter, and is then filed under it in a map. */

let channel: Channel;
let numbers: Counter;
let orders: ReplicatedMap<{ takenBy: string }>;
let clerks: Promise<unknown> = Promise.resolve();
let isOpenForOrders = false;
/** The numbers of the orders whose two writes were both acknowledged. */
let acknowledged: number[] = [];
let longestWaitMs = 0;

async function takeOrders(): Promise<void> {
  while (isOpenForOrders) {
    const startedAt = performance.now();
    const number = await numbers.add(1);
    await orders.set(String(number), { takenBy: channel.name });
    acknowledged.push(number);
    longestWaitMs = Math.max(longestWaitMs, performance.now() - startedAt);
  }
}

const methods = {
  async start(stack: string, name: string, properties: Properties) {
    channel = await Channel.open(stack, { name, properties });
    numbers = new Counter(channel, 'order-numbers');
    orders = new ReplicatedMap(channel, 'orders');
    await channel.connect('demo');
    await channel.ready();
  },

  status() {
    const { leader, term = 0, ready, view } = channel.status();
    return {
      leader,
      term,
      ready,
      view: view?.members.map(({ name }) => name) ?? [],
      orders: acknowledged.length,
    };
  },

  startOrders(inFlight: number) {
    isOpenForOrders = true;
    acknowledged = [];
    longestWaitMs = 0;
    clerks = Promise.all(Array.from({ length: inFlight }, takeOrders));
    // A failure is reported by `stopOrders`.
    clerks.catch(() => undefined);
  },

  /** Rejects if any call failed. */
  async stopOrders() {
    isOpenForOrders = false;
    await clerks;
    return { acknowledged, longestWaitMs };
  },

  /** A read runs on this member's own copy, once that is known to be up to date. */
  async read() {
    return { counter: await numbers.get(), orders: await orders.entries() };
  },
};

export type MemberMethods = typeof methods;

serve(methods);
