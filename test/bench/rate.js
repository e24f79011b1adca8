import { setTimeout as sleep } from 'node:timers/promises';

/** Runs `work` in `lanes` loops, and returns how fast `progress` grows once the warm-up is over. */
export async function rate({ warmUpMs, measureMs }, lanes, work, progress) {
  const state = { running: true };
  const loops = Promise.all(Array.from({ length: lanes }, (_, lane) => work(state, lane)));
  const wait = (ms) => Promise.race([sleep(ms), loops]);
  try {
    await wait(warmUpMs);
    const [before, start] = [progress(), performance.now()];
    await wait(measureMs);
    const perSecond = ((progress() - before) * 1000) / (performance.now() - start);
    // The others' measurements end a little later, and must not find the machine idle.
    await wait(200);
    return perSecond;
  } finally {
    state.running = false;
    await loops;
  }
}
