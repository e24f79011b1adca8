import { findViolation } from '../../lib/simulation/linearizability.js';

/** One key of a map, or one znode's data. It is null while it has no value. */
export const register = {
  initial: null,
  step(state, { op, value, expected }) {
    if (op === 'get') return [state, state];
    if (op === 'set') return [value, undefined];
    return state === expected ? [value, true] : [state, false];
  },
};

export const counter = {
  initial: 0,
  step: (state, { op }) => (op === 'get' ? [state, state] : [state + 1, state + 1]),
};

/** `history` has a `key` on each operation. */
export function expectLinearizable(model, history) {
  const byKey = new Map();
  for (const operation of history)
    if (!byKey.get(operation.key)?.push(operation)) byKey.set(operation.key, [operation]);
  for (const [key, operations] of byKey) {
    const violation = findViolation(model, operations);
    if (violation) throw new Error(`The history of ${key} is not linearizable: ${JSON.stringify(violation)}`);
  }
}
