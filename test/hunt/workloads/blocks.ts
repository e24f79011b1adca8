import { Counter, ReplicatedMap } from '../../../lib/index.js';
import { counter, expectLinearizable, register } from '../../support/models.js';

const CALLS_PER_KEY = 24;

/** The map and the counter are linearizable, with retries by idempotency key at other members. */
export function blocks(run) {
  const { sim, fleet } = run;
  const { random } = sim;
  const histories = new Map([
    [register, []],
    [counter, []],
  ]);
  let calls = 0;
  let lastValue = null;
  let isCalm = false;

  function perform(channel, model, key, { op, value, expected }, options) {
    if (model === counter)
      return op === 'get'
        ? new Counter(channel, key).get(options)
        : new Counter(channel, key).add(1, options);
    const map = new ReplicatedMap(channel, 'map');
    if (op === 'get') return map.get(key, options).then((found) => found ?? null);
    if (op === 'set') return map.set(key, value, options).then(() => undefined);
    return map.compareAndSet(key, expected ?? undefined, value, options);
  }

  async function call(first, model, key, input) {
    const operation = { key, input, start: sim.now };
    const idempotencyKey = input.op !== 'get' && random.chance(0.5) ? `call ${calls}` : undefined;
    let mayHaveRun = false;
    for (let channel = first, tries = 0; channel && tries < (idempotencyKey ? 3 : 1); tries++) {
      try {
        const timeout = run.hasFaults ? random.pick([3, 300, 3000]) : run.timeLeft;
        const output = await perform(channel, model, key, input, {
          timeout,
          ...(idempotencyKey && { idempotencyKey }),
        });
        if (mayHaveRun) run.paths.add('retry by idempotency key');
        if (model === register && input.op === 'get') lastValue = output;
        return void histories.get(model).push({ ...operation, output, end: sim.now });
      } catch (error) {
        run.allow(error, isCalm ? [] : ['TIMEOUT', 'CLOSED', 'OUTCOME_UNKNOWN', 'READ_OVERTAKEN']);
        mayHaveRun ||= error.code === 'OUTCOME_UNKNOWN';
        channel = random.pick(fleet.channels);
      }
    }
    if (mayHaveRun) histories.get(model).push(operation);
  }

  fleet.observers.push((channel) =>
    run.keepCalling(channel, () => {
      const key = `key ${Math.floor(++calls / CALLS_PER_KEY)}`;
      const [model, op] = random.pick([
        ...['get', 'get', 'set', 'swap'].map((op) => [register, op]),
        ...['get', 'add'].map((op) => [counter, op]),
      ]);
      return call(
        channel,
        model,
        key,
        model === counter ? { op } : { op, value: calls, expected: lastValue },
      );
    }),
  );

  return async () => {
    isCalm = true;
    await call(random.pick(fleet.channels), register, 'last', { op: 'set', value: ++calls });
    calls++;
    await call(random.pick(fleet.channels), counter, 'last', { op: 'add' });
    for (const [model, history] of histories) {
      const keys = [...new Set(history.map(({ key }) => key))];
      await Promise.all(keys.map((key) => call(random.pick(fleet.channels), model, key, { op: 'get' })));
      expectLinearizable(model, history);
    }
  };
}
