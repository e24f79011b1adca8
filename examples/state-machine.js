// Your own replicated state: node examples/state-machine.js
import { withThreeMembers } from './support/three-members.js';

class Bank {
  #balances = new Map([['ada', 100]]);

  /** Runs at every member, in the same order. It checks before it changes, because a throw undoes nothing. */
  apply({ from, to, amount }) {
    if (!(amount > 0 && amount <= this.query(from))) throw new Error(`${from} cannot pay ${amount}`);
    this.#balances.set(from, this.query(from) - amount);
    this.#balances.set(to, this.query(to) + amount);
    return this.query(from);
  }

  query(account) {
    return this.#balances.get(account) ?? 0;
  }

  snapshot() {
    return [...this.#balances];
  }

  restore(balances) {
    this.#balances = new Map(balances);
  }
}

await withThreeMembers('bank', { machines: { bank: () => new Bank() } }, async (...channels) => {
  const [a, b, c] = channels.map((channel) => channel.machine('bank'));
  console.log(`ada has ${await a.submit({ from: 'ada', to: 'bob', amount: 70 })} left`);
  await b
    .submit({ from: 'ada', to: 'bob', amount: 70 })
    .catch((error) => console.log(`${error.code}: ${error.message}`));
  console.log(`bob has ${await c.query('bob')}`);
});
