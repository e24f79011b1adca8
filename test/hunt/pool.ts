import { fork } from 'node:child_process';

/** Processor time is not what a seed is judged by. This only ends one that loops without letting time pass. */
const LOOPING_MS = 120_000;

/** Calls `report` with each seed's outcome, in no order. It ends early if that returns false. */
export async function runSeeds(seeds, jobs, report, options = {}) {
  let goOn = true;

  async function work() {
    let child;
    for (let next; goOn && !(next = await seeds.next()).done;) {
      child ??= fork(new URL('worker.ts', import.meta.url), {
        execArgv: ['--import=tsx', '--max-semi-space-size=64'],
      });
      const seed = next.value;
      const outcome = await new Promise((resolve) => {
        const watchdog = setTimeout(() => child.kill('SIGKILL'), LOOPING_MS);
        const end = (result) => (clearTimeout(watchdog), child.removeAllListeners('exit'), resolve(result));
        child.once('message', end).once('exit', (code, signal) => {
          end({ seed, failure: `The process ended with ${signal ?? code}.`, paths: [], about: 'unknown' });
          child = undefined;
        });
        child.send({ seed, options });
      });
      if (report(outcome) === false) goOn = false;
    }
    child?.disconnect();
  }

  await Promise.all(Array.from({ length: jobs }, work));
}

export const range = (from, count) => Array.from({ length: count }, (_, offset) => from + offset);
