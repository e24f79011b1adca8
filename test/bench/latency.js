import { setTimeout as sleep } from 'node:timers/promises';
import { percentile } from './statistics.js';

const summary = (samplesMs) => ({ p50: percentile(samplesMs, 50), p99: percentile(samplesMs, 99) });

/** Milliseconds per `call`, with one in flight. */
export async function closedLoopLatency({ warmUpMs, measureMs }, call) {
  const samples = [];
  const from = performance.now() + warmUpMs;
  for (let start = performance.now(); start < from + measureMs;) {
    await call();
    const end = performance.now();
    if (end >= from) samples.push(end - start);
    start = end;
  }
  return summary(samples);
}

/**
 * Milliseconds per `call`, when calls fall due at a steady rate whether or not earlier ones have ended.
 * Time counts from when a call was due, so a stall is charged to every call that it delays. That includes
 * up to a millisecond of waiting for the timer: spinning instead would take a core from the members.
 */
export async function openLoopLatency({ warmUpMs, measureMs }, perSecond, call) {
  const samples = new Float64Array(Math.ceil((measureMs * perSecond) / 1000));
  const perMs = perSecond / 1000;
  // The rate rises from zero in the first half of the warm-up, so that this function's own cold start leaves no backlog.
  const rampMs = warmUpMs / 2;
  const dueBy = (ms) => perMs * (ms < rampMs ? ms ** 2 / (2 * rampMs) : ms - rampMs / 2);
  const unmeasured = Math.floor(dueBy(warmUpMs));
  const total = unmeasured + samples.length;
  const start = performance.now();
  let [started, ended] = [0, 0];
  let failure;

  const fail = (error) => (failure ??= error);
  const begin = (index) =>
    call().then(() => {
      ended++;
      const sample = index - unmeasured;
      if (sample >= 0) samples[sample] = performance.now() - start - warmUpMs - sample / perMs;
    }, fail);

  while (ended < total) {
    const due = Math.min(total, dueBy(performance.now() - start));
    while (started < due) begin(started++);
    await sleep(1);
    if (failure) throw failure;
  }
  return summary(samples);
}
