import { Election } from '../../../lib/index.js';
import { exclusion } from './locks.js';

/** Leaders never overlap, tokens only grow, and in the end all members know the one who leads. */
export function election(run) {
  const { sim, fleet } = run;
  const guard = exclusion(run);
  const heard = new Map();

  fleet.observers.push((channel) => {
    const campaign = new Election(channel, 'chief');
    campaign.on('change', (leader) => heard.set(channel, leader));
    const lead = (signal) =>
      campaign
        .lead((grant) => void guard.enter(channel, grant), { signal })
        .catch((error) => run.allow(error, ['CLOSED', 'DISK_FAILED', 'DATA_DAMAGED']));
    const resignAndReturn = async () => {
      while (run.hasFaults && fleet.isLive(channel)) {
        const resignation = new AbortController();
        const leading = lead(resignation.signal);
        await sim.sleep(sim.random.fraction() * sim.random.pick([100, 3000]));
        if (!run.hasFaults) return;
        resignation.abort();
        await leading;
      }
      if (fleet.isLive(channel)) lead().catch(run.fail);
    };
    run.track(resignAndReturn());
  });

  return () =>
    run.until(
      () => {
        const { channel, signal } = guard.holder ?? {};
        const leads = channel && fleet.isLive(channel) && !signal.aborted;
        return leads && fleet.channels.every((other) => heard.get(other) === channel.name);
      },
      () =>
        `${guard.holder?.channel.name} led last, and members name ${fleet.channels.map((other) => heard.get(other))}.`,
    );
}
