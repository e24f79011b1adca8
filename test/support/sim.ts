import { expect } from 'chai';
import { simulate } from '../../lib/simulation/index.js';

/** QUORATE_SEEDS=1-5000 runs each simulated test with those seeds instead of its usual few. */
export function seeds(count) {
  const [first, last = first] = process.env.QUORATE_SEEDS?.split('-').map(Number) ?? [1, count];
  return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
}

/** A mocha test body that runs a scenario under several seeds. No member may stop or log an error unasked. */
export const simulated =
  (scenario, { runs = 3, errors = undefined } = {}) =>
  async () => {
    for (const seed of seeds(runs)) {
      try {
        await simulate({ seed }, async (sim) => {
          try {
            await scenario(sim);
          } finally {
            if (process.env.QUORATE_TRACE) printLogs(sim);
            const unasked = sim.logs.filter(
              ({ level, message }) => level === 'error' && !errors?.test(message),
            );
            const report = unasked.map(
              ({ message, fields }) => `${fields.member}: ${fields.err?.stack ?? message}`,
            );
            expect(unasked.length, report.join('\n')).to.equal(0);
          }
        });
      } catch (error) {
        error.message = `With QUORATE_SEEDS=${seed}: ${error.message}`;
        throw error;
      }
    }
  };

function printLogs({ logs }) {
  for (const { time, message, fields } of logs) console.log(time.toFixed(1), message, JSON.stringify(fields));
}

/** All that the members have logged, a line each. */
export const logged = (sim) => sim.logs.map(({ message }) => message).join('\n');

export const namesIn = (channel) => channel.view?.members.map(({ name }) => name).sort();

/** Waits until exactly these channels share one view. */
export const oneView = (sim, channels, timeout = 30_000) =>
  sim.until(
    () =>
      channels.every(
        ({ view }) => view?.members.length === channels.length && view.id === channels[0].view?.id,
      ),
    { timeout },
  );

/** The channels in the order of their view: the coordinator first. */
export const byAge = (channels) =>
  channels[0].view.members.map(({ name }) => channels.find((c) => c.name === name));

export const memberOf = (channel) => channel.status().self;

/** Collects a channel's messages as text. */
export function inbox(channel) {
  const texts = [];
  channel.on('message', ({ payload }) => texts.push(payload.toString()));
  return texts;
}

export function recorded(emitter, event) {
  const values = [];
  emitter.on(event, (value) => values.push(value));
  return values;
}

/** The error of a promise that must reject. */
export const rejection = (promise) =>
  promise.then(
    (value) => expect.fail(`It resolved, to ${value}`),
    (error) => error,
  );

/** Lets a test look at a promise without waiting for it. */
export function tracked(promise) {
  const state = { settled: false, value: undefined, error: undefined };
  promise.then(
    (value) => Object.assign(state, { settled: true, value }),
    (error) => Object.assign(state, { settled: true, error }),
  );
  return state;
}

/** Waits until these channels are ready and follow one of their number. Returns it first, then the others. */
export async function leaderFirst(sim, channels, timeout = 30_000) {
  const leader = await sim.until(
    () =>
      channels.find(({ name }) =>
        channels.every((channel) => channel.status().ready && channel.status().leader === name),
      ),
    { timeout },
  );
  return [leader, ...channels.filter((channel) => channel !== leader)];
}

/** Opens and connects one more member beside those of `sim.cluster`. */
export async function join(sim, stack, name, options = {}) {
  const channel = await sim.open(stack, { name, ...options });
  await channel.connect();
  return channel;
}
