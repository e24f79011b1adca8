// A workload is `{ figures, run(members, timing) }`. The members of every system answer the same calls.
import { setTimeout as sleep } from 'node:timers/promises';
import { callAll } from './processes.js';
import { mean, sum } from './statistics.js';

const SETTLE_MS = 30_000;
const WARM_UP_TURN_MS = 2000;

/** Resolves once every member has delivered every message, which also leaves the machine quiet for the next load. */
export async function allDelivered(members) {
  for (const deadline = Date.now() + SETTLE_MS; ; await sleep(20)) {
    const counts = await callAll(members, 'counts');
    const sent = sum(counts.map((count) => count.sent));
    const delivered = counts.map((count) => count.delivered);
    if (delivered.every((count) => count === sent)) return;
    if (Date.now() > deadline) throw new Error(`Of ${sent} messages, members got ${delivered.join(', ')}.`);
  }
}

export async function leaderOf(members) {
  for (const deadline = Date.now() + SETTLE_MS; Date.now() < deadline; await sleep(20)) {
    const leader = members[(await callAll(members, 'role')).indexOf('leader')];
    if (leader) return leader;
  }
  throw new Error('No member became the leader.');
}

export async function followerAmong(members) {
  const leader = await leaderOf(members);
  return members.find((member) => member !== leader);
}

/** The term, or epoch, that the foremost member is in. Every election raises it. */
export const latestTerm = async (members) => Math.max(...(await callAll(members, 'term')));

export const multicast = (key, bytes) => ({
  figures: [key],
  async run(members, timing) {
    const rates = await callAll(members, 'multicast', timing, bytes);
    await allDelivered(members);
    return { [key]: mean(rates) };
  },
});

export const roundTrips = (prefix) => ({
  figures: [`${prefix}.p50`, `${prefix}.p99`],
  async run([caller], timing) {
    const { p50, p99 } = await caller.call('roundTrips', timing);
    return { [`${prefix}.p50`]: p50, [`${prefix}.p99`]: p99 };
  },
});

export const increments = (key, inFlight) => ({
  figures: [key],
  async run(members, timing) {
    const leader = await leaderOf(members);
    return { [key]: await leader.call('increment', timing, inFlight) };
  },
});

export const figuresOf = (workloads) => workloads.flatMap(({ figures }) => figures);

export const wantedOf = (workloads, { wants }) => workloads.filter(({ figures }) => figures.some(wants));

export async function runWanted(workloads, members, settings) {
  const { warmUpMs, measureMs, wants } = settings;
  const figures = {};
  for (const { run } of wantedOf(workloads, settings))
    Object.assign(figures, await run(members, { warmUpMs, measureMs }, wants));
  return figures;
}

/** In short turns, which show the compiler every workload early, so that none of them undoes its work later. */
export async function warmUpCompilers(groups, settings) {
  const turns = groups.flatMap(({ workloads, members }) =>
    wantedOf(workloads, settings).map(({ run }) => ({ run, members })),
  );
  const measureMs = Math.ceil(Math.min(WARM_UP_TURN_MS, settings.longWarmUpMs / turns.length));
  const end = performance.now() + settings.longWarmUpMs;
  for (let turn = 0; turns.length > 0 && performance.now() < end; turn++) {
    const { run, members } = turns[turn % turns.length];
    await run(members, { warmUpMs: 0, measureMs }, () => false);
  }
}
