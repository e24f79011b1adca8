/** The first release: deposits and transfers, in cents. No account goes below zero. */
export class LedgerV1 {
  #balances = new Map();

  /** It checks before it changes, because a throw undoes nothing. */
  apply({ type, from, to, cents }) {
    if (type !== 'deposit' && type !== 'transfer') throw new Error(`Version 1 has no command "${type}"`);
    if (!Number.isSafeInteger(cents) || cents < 0) throw new Error(`${cents} is no amount of cents`);
    if (type === 'transfer') {
      if (cents > this.query(from)) throw new Error(`${from} cannot pay ${cents}`);
      this.#balances.set(from, this.query(from) - cents);
    }
    this.#balances.set(to, this.query(to) + cents);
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
