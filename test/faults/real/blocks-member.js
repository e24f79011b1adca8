import { setTimeout as sleep } from 'node:timers/promises';
import { Channel, Counter, Lock, ReplicatedMap } from 'quorate';
import { jobs } from 'quorate/bullmq';
import { serve } from '../../../dist/lib/cli/demo/remote.js';
import { stderrLogger } from '../../../dist/lib/runtime/env.js';
import { outcomeOf, WAIT } from './outcome.js';
import { vitals } from './vitals.js';

const REFUSALS = ['TIMEOUT', 'READ_OVERTAKEN', 'LOCK_LOST'];
const DAY_MS = 86_400_000;

const { stack, name, properties, ledger } = JSON.parse(process.env.MEMBER);
const blocks = ledger ? [jobs] : [];
const channel = await Channel.open(stack, { name, properties, blocks, logger: stderrLogger('info') });
const map = new ReplicatedMap(channel, 'map');

const CALLS = {
  register: {
    get: async ({ key }) => (await map.get(key, WAIT)) ?? null,
    set: ({ key, value }) => map.set(key, value, WAIT),
    cas: ({ key, expected, value }) => map.compareAndSet(key, expected ?? undefined, value, WAIT),
    delete: ({ key }) => map.delete(key, WAIT),
  },
  counter: {
    get: ({ key }) => new Counter(channel, key).get(WAIT),
    add: ({ key }) => new Counter(channel, key).add(1, WAIT),
  },
};

/** A token counts even if the lock is lost afterwards. */
async function lock() {
  let token;
  const work = async (grant) => {
    token = String(grant.token);
    await sleep(20);
  };
  return { ...(await outcomeOf(() => new Lock(channel, 'lock').run(work, WAIT), REFUSALS)), token };
}

const startJobs = ledger && (await import('./bullmq-member.js')).startJobs;

// It may start behind a partition. The run judges how long it may take.
const connected = channel.connect('faults', { timeout: DAY_MS });
const callJobs = startJobs?.(channel, ledger);

serve({
  vitals,
  perform(request) {
    if (request.op === 'lock') return lock();
    if (request.kind === 'jobs') return callJobs(request);
    return outcomeOf(async () => ({ output: await CALLS[request.kind][request.op](request) }), REFUSALS);
  },
});

await connected;
