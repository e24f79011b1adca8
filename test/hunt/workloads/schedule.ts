import { schedules } from '../../../lib/blocks/schedule/schedule-machine.js';
import { Schedule } from '../../../lib/index.js';

/** No occurrence is left out, and one runs again, or beside the next, only if its runner was cut off. */
export function schedule(run) {
  const { sim, fleet } = run;
  let last;

  function check(next) {
    const { name } = next.channel;
    if (next.token <= last.token) throw new Error(`Token ${next.token} came after ${last.token}.`);
    if (next.dueAt !== last.dueAt && next.dueAt !== last.dueAt + 1000)
      throw new Error(`${name} ran ${next.dueAt} after ${last.dueAt}.`);
    const { id, leaseRemainingMs } = last.session;
    const wasCutOff =
      last.signal.aborted || !fleet.isLive(last.channel) || id !== last.sessionId || leaseRemainingMs === 0;
    if (!wasCutOff && (next.dueAt === last.dueAt || !last.hasEnded))
      throw new Error(`${name} ran ${next.dueAt}, although ${last.channel.name} still had ${last.dueAt}.`);
    if (next.dueAt === last.dueAt) run.paths.add('occurrence run again');
  }

  fleet.observers.push((channel) => {
    const { session } = channel.block(schedules);
    async function work({ dueAt, token, signal }) {
      const own = { channel, session, sessionId: session.id, dueAt: dueAt.getTime(), token, signal };
      try {
        if (last) check(own);
      } catch (error) {
        run.fail(error);
      }
      last = own;
      const takesMs = sim.random.fraction() * (run.hasFaults ? sim.random.pick([10, 900, 1500]) : 10);
      await fleet.holding(channel, sim.sleep(takesMs));
      own.hasEnded = true;
      signal.throwIfAborted();
    }
    const offer = (signal) =>
      new Schedule(channel, 'tick', '* * * * * *', { missed: 'all' })
        .run(work, { signal })
        .catch((error) => run.allow(error, ['CLOSED', 'DISK_FAILED', 'DATA_DAMAGED']));
    const stopAndReturn = async () => {
      while (run.hasFaults && fleet.isLive(channel)) {
        const stop = new AbortController();
        const running = offer(stop.signal);
        await sim.sleep(sim.random.fraction() * sim.random.pick([1000, 6000]));
        if (!run.hasFaults) return;
        stop.abort();
        // The work of a crashed process never ends.
        await Promise.race([running, sim.sleep(2000)]);
      }
      if (fleet.isLive(channel)) offer().catch(run.fail);
    };
    run.track(stopAndReturn());
  });

  return () => {
    const before = last?.dueAt ?? 0;
    return run.until(
      () => last?.dueAt > before,
      () => `The schedule has not gone past ${before}.`,
    );
  };
}
