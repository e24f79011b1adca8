/* The checker's work doubles with each call that is open or in doubt, so keys are retired before many are. */
const CALLS_PER_KEY = 60;
const UNKNOWN_PER_KEY = 6;
const KEYS_IN_USE = 3;
/** On a state of fixed size, older ones are deleted. */
const KEYS_KEPT = 10;
/** Extra operations are costly, so a higher rate brings no more of them. */
const EXTRA_OPS_PER_SECOND = 2;

/**
 * Calls a target at a steady rate, and records the calls.
 *
 * A target has `kinds` of key, and `endpoints`, through which its members are called. `endpoint.call(request)` resolves
 * to `{ outcome, output, version, code }`. The target's `extraOp` is one more request, made now and then.
 * If it has `finish(scope)`, the run awaits that last, for checks of the target's own.
 */
export class Load {
  #keys = [];
  #inUse;
  #open = new Set();
  #openAt = new Map();
  #lastNumber = 0;
  #writesUnderFaults = 0;

  constructor(scope, target, history, random, { rate, fixedSize }) {
    Object.assign(this, { scope, target, history, random, rate, fixedSize });
    // A counter cannot be deleted.
    const kinds = fixedSize ? ['register'] : target.kinds;
    this.#inUse = Array.from({ length: KEYS_IN_USE }, (_, place) =>
      this.#newKey(kinds[place % kinds.length]),
    );
  }

  async runUntil(end) {
    for (let due = performance.now(); due < end;) {
      // Time that was lost is not made up for in a burst.
      due = Math.max(due + 1000 / this.rate, performance.now());
      await this.scope.sleep(due - performance.now(), end);
      const endpoint = this.random.pick(this.target.endpoints);
      // A member that does not answer gets ever fewer calls, but some all through its fault.
      const waiting = this.#openAt.get(endpoint) ?? 0;
      if (this.random.chance(1 / (1 + waiting) ** 2)) this.#launch(endpoint, this.#step(endpoint));
    }
  }

  drained() {
    return Promise.all(this.#open);
  }

  /** Resolves once a write, a read and an extra operation have succeeded at every endpoint. */
  serveEverywhere() {
    return Promise.all(
      this.target.endpoints.map(async (endpoint) => {
        // It is outside the history, where writes in doubt would pile up.
        const key = `probe-${endpoint.name}`;
        await this.#retry(() =>
          endpoint.call({ kind: 'register', key, op: 'cas', expected: null, value: 0 }),
        );
        await this.#retry(() => endpoint.call({ kind: 'register', key, op: 'get' }));
        await this.#retry(() => this.#callExtraOp(endpoint));
      }),
    );
  }

  /** A write that was lost long after its key was retired shows only here. */
  readAll() {
    return Promise.all(
      this.target.endpoints.map(async (endpoint) => {
        for (const key of this.#keys) await this.#retry(() => this.#record(endpoint, key, { op: 'get' }));
      }),
    );
  }

  /** A history with no writes is linearizable, and shows nothing. */
  checkProgress() {
    if (this.#writesUnderFaults === 0) throw new Error('No write succeeded while the faults ran.');
  }

  async #retry(attempt) {
    while ((await attempt()).outcome !== 'ok') await this.scope.sleep(100);
  }

  #launch(endpoint, work) {
    const count = (change) => this.#openAt.set(endpoint, (this.#openAt.get(endpoint) ?? 0) + change);
    const ended = this.scope.watch(work).then(() => {
      count(-1);
      this.#open.delete(ended);
    });
    count(1);
    this.#open.add(ended);
  }

  #newKey(kind) {
    const key = {
      kind,
      name: `${kind}-${++this.#lastNumber}`,
      calls: 0,
      open: 0,
      unknown: 0,
      seen: { value: null },
    };
    this.#keys.push(key);
    return key;
  }

  async #step(endpoint) {
    if (this.random.chance(Math.min(0.2, EXTRA_OPS_PER_SECOND / this.rate)))
      return this.#callExtraOp(endpoint);
    const place = this.random.integer(0, KEYS_IN_USE - 1);
    const key = this.#inUse[place];
    key.open++;
    if (++key.calls >= CALLS_PER_KEY || key.open + key.unknown >= UNKNOWN_PER_KEY)
      this.#inUse[place] = this.#newKey(key.kind);

    const input = this.#inputFor(key);
    const { outcome, output, version } = await this.#record(endpoint, key, input);
    key.open--;
    if (outcome === 'unknown') key.unknown++;
    if (outcome === 'ok' && output !== false) {
      key.seen = { value: input.op === 'get' ? output : input.value, version };
      if (input.op !== 'get') this.#writesUnderFaults++;
    }
    if (key.open > 0 || this.#inUse.includes(key)) return;
    this.history.check(key.name);
    if (this.fixedSize) this.#deleteOldKey();
  }

  /** No value is written twice, so a value stands for a version. */
  #inputFor({ kind, seen }) {
    if (this.random.chance(0.4)) return { op: 'get' };
    if (kind === 'counter') return { op: 'add' };
    const value = ++this.#lastNumber;
    if (this.random.chance(0.5)) return { op: 'set', value };
    return { op: 'cas', value, expected: seen.value, version: seen.version };
  }

  async #record(endpoint, { kind, name: key }, input) {
    const start = performance.now();
    const result = await endpoint.call({ kind, key, ...input });
    // A read in doubt has changed nothing.
    if (input.op === 'get' && result.outcome === 'unknown') result.outcome = 'refused';
    this.history.add({ kind, key, endpoint: endpoint.name, input, start, end: performance.now() }, result);
    return result;
  }

  async #callExtraOp(endpoint) {
    const start = performance.now();
    const result = await endpoint.call({ op: this.target.extraOp });
    if (result.token !== undefined) {
      const grant = { kind: 'lock', key: 'lock', endpoint: endpoint.name, input: { token: result.token } };
      this.history.add({ ...grant, start, end: performance.now() }, { outcome: 'ok', output: true });
    }
    return result;
  }

  #deleteOldKey() {
    const retired = this.#keys.filter((key) => key.open === 0 && !this.#inUse.includes(key));
    if (retired.length <= KEYS_KEPT) return;
    const [key] = this.#keys.splice(this.#keys.indexOf(retired[0]), 1);
    const request = { kind: key.kind, key: key.name, op: 'delete' };
    this.scope.watch(this.#retry(() => this.random.pick(this.target.endpoints).call(request)));
  }
}
