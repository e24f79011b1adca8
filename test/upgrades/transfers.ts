import { stackOn } from './world.js';

/* The machine of the fixture format-1/emit-threw. Its release threw in the `emit` of each dated transfer. */

const transfers = () => ({
  accounts: [100, 0],
  apply({ amount, isDated }, { emit, time }) {
    this.accounts[0] -= amount;
    emit(isDated ? new Date(time) : amount);
    return (this.accounts[1] += amount);
  },
  query() {
    return this.accounts;
  },
  snapshot() {
    return this.accounts;
  },
  restore(accounts) {
    this.accounts = accounts;
  },
});

export async function openTransfers(sim, change = (machine) => machine) {
  const channel = await sim.open(stackOn('RAFT'), {
    name: 'A',
    machines: { bank: () => change(transfers()) },
  });
  await channel.connect('shop');
  await channel.ready();
  return channel;
}
