import { setTimeout as sleep } from 'node:timers/promises';

/** Runs `work` in `lanes` loops, and returns how fast `progress` grows once the warm-up is over. */
export async function rate({ warmUpMs, measureMs }, lanes, work, progress) {
  const state = { running: true };
  const loops = Promise.all(Array.from({ length: lanes }, (_, lane) => work(state, lane)));
  await sleep(warmUpMs);
  const [before, start] = [progress(), performance.now()];
  await sleep(measureMs);
  const perSecond = ((progress() - before) * 1000) / (performance.now() - start);
  // The others' measurements end a little later, and must not find the machine idle.
  await sleep(200);
  state.running = false;
  await loops;
  return perSecond;
}
