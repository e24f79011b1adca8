import { counter, expectLinearizable, register } from '../../support/models.js';

/** The grants of a lock: there must be an order, true to their times, in which the tokens grow. */
const lock = {
  initial: '-1',
  step: (last, { token }) => (BigInt(token) > BigInt(last) ? [token, true] : [last, false]),
};

const MODELS = { register, counter, lock };

/** What was called and what came of it, by key, on the clock of this process. */
export class History {
  outcomes = { ok: 0, unknown: 0, refused: 0 };
  #byKey = new Map();

  get keyCount() {
    return this.#byKey.size;
  }

  /** `call` has a `key`, the key's `kind`, an `input`, a `start` and an `end`. */
  add(call, { outcome, output, code }) {
    this.outcomes[outcome]++;
    if (!this.#byKey.has(call.key)) this.#byKey.set(call.key, []);
    this.#byKey
      .get(call.key)
      .push({ ...call, outcome, output, code, end: outcome === 'unknown' ? undefined : call.end });
  }

  check(key) {
    const calls = this.#byKey.get(key).filter(({ outcome }) => outcome !== 'refused');
    if (calls.length > 0) expectLinearizable(MODELS[calls[0].kind], calls);
  }

  checkAll() {
    for (const key of this.#byKey.keys()) this.check(key);
  }

  all() {
    return [...this.#byKey.values()].flat().sort((a, b) => a.start - b.start);
  }
}
