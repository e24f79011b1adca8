import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Schedule } from 'quorate';

/** The calls about schedules that a member answers. */
export const scheduleCalls = (channelOf) => ({
  /** Runs `count` schedules that are due each second. Gives the delay of each run that started here, in milliseconds. */
  async runSchedules({ warmUpMs, measureMs }, count) {
    const stop = new AbortController();
    const { signal } = stop;
    setMaxListeners(0, signal);
    // The first second is for joining, and a shorter measurement might have no occurrence.
    const from = Date.now() + 1000 + warmUpMs;
    const until = from + Math.max(measureMs, 3000);
    const delays = [];
    function work({ dueAt }) {
      if (dueAt >= from && dueAt < until) delays.push(Date.now() - dueAt);
    }
    const running = Array.from({ length: count }, (_, number) =>
      new Schedule(channelOf(), `job-${number} of ${count}`, '* * * * * *').run(work, { signal }),
    );
    await sleep(until + 1000 - Date.now());
    stop.abort();
    await Promise.all(running);
    return delays;
  },
});
