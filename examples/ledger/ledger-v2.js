/**
 * The second release adds overdrafts. The cluster moves to version 2 once every member runs this code. Until
 * then, and when it replays an old log, it is told `version: 1` and must do exactly what ledger-v1.js does.
 */
export class LedgerV2 {
  version = 2;
  #balances = new Map();
  #overdrafts = new Map();

  /** With `holdVersion: 1` the cluster stays at version 1, so that ledger-v1.js can still be deployed again. */
  constructor({ holdVersion } = {}) {
    this.holdVersion = holdVersion;
  }

  apply({ type, from, to, cents }, { version }) {
    const commands = version === 1 ? ['deposit', 'transfer'] : ['deposit', 'transfer', 'grantOverdraft'];
    if (!commands.includes(type)) throw new Error(`Version ${version} has no command "${type}"`);
    if (!Number.isSafeInteger(cents) || cents < 0) throw new Error(`${cents} is no amount of cents`);
    if (type === 'grantOverdraft') {
      this.#overdrafts.set(to, cents);
      return;
    }
    if (type === 'transfer') {
      const available = this.query(from) + (this.#overdrafts.get(from) ?? 0);
      if (cents > available) throw new Error(`${from} cannot pay ${cents}`);
      this.#balances.set(from, this.query(from) - cents);
    }
    this.#balances.set(to, this.query(to) + cents);
  }

  query(account) {
    return this.#balances.get(account) ?? 0;
  }

  /** While version 1 holds, a member with the old code may have to read this. */
  snapshot({ version }) {
    const balances = [...this.#balances];
    return version === 1 ? balances : { balances, overdrafts: [...this.#overdrafts] };
  }

  restore(snapshot, { version }) {
    const { balances, overdrafts } = version === 1 ? { balances: snapshot, overdrafts: [] } : snapshot;
    this.#balances = new Map(balances);
    this.#overdrafts = new Map(overdrafts);
  }
}
