// Loads a queue through BullMQ, on a member of a cluster or on Redis.
import { createRedisBackend, Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { Channel } from 'quorate';
import { createBackendFactory, jobs } from 'quorate/bullmq';
import { serve } from '../../dist/lib/cli/demo/remote.js';
import { replicaWait } from './replica-wait.js';
import { callRate } from './replicated/calls.js';
import { checkEqual } from './replicated/data.js';

const DATA = { to: 'someone@example.com', text: 'x'.repeat(60) };
const OPTIONS = { removeOnComplete: true };
const TIMED_JOBS = { least: 500, perLane: 120 };

let channel;
let connection = {};
let factory;

/** Follows each write on a job's way with WAIT. */
const waitingForReplica =
  (wait) =>
  (...args) => {
    const backend = createRedisBackend(...args);
    for (const method of ['addJob', 'moveToActive', 'moveToCompleted']) {
      const write = backend[method].bind(backend);
      backend[method] = (...args) => write(...args).then((result) => wait().then(() => result));
    }
    return backend;
  };

async function withQueue(use) {
  const queue = new Queue('bench', { connection, defaultJobOptions: OPTIONS }, factory);
  try {
    return await use(queue);
  } finally {
    await queue.obliterate();
    await queue.close();
  }
}

/** The milliseconds that a worker takes for `count` jobs of a backlog, once it has reached its concurrency. */
async function workOff(queue, count, concurrency) {
  // A worker starts one more lane in each round trip, in which each lane that it has does a job.
  let left = count + Math.ceil(concurrency ** 2 / 2);
  await queue.addBulk(Array.from({ length: left }, () => ({ name: 'mail', data: DATA })));
  const worker = new Worker(
    'bench',
    async () => 'sent',
    { connection, concurrency, autorun: false },
    factory,
  );
  await worker.waitUntilReady();
  let began;
  await new Promise((resolve, reject) => {
    worker.on('error', reject).on('completed', () => {
      if (--left === count) began = performance.now();
      if (left === 0) resolve();
    });
    worker.run().catch(reject);
  });
  const ms = performance.now() - began;
  await worker.close();
  checkEqual('The jobs that are left', await queue.getJobCountByTypes(), 0);
  return ms;
}

serve({
  async start(stack, name, properties) {
    channel = await Channel.open(stack, { name, properties, blocks: [jobs] });
    await channel.connect('bench');
    await channel.ready();
    factory = createBackendFactory(channel);
  },

  role: () => channel.status().role,

  connectToRedis(port, waits) {
    connection = new Redis({ host: '127.0.0.1', port, maxRetriesPerRequest: null });
    factory = waits ? waitingForReplica(replicaWait(() => connection.wait(1, 0))) : createRedisBackend;
  },

  add: (timing, inFlight) => withQueue((queue) => callRate(timing, inFlight, () => queue.add('mail', DATA))),

  process: ({ warmUpMs, measureMs }, concurrency) =>
    withQueue(async (queue) => {
      const count = Math.max(TIMED_JOBS.least, TIMED_JOBS.perLane * concurrency);
      for (let ms = 0; ms < warmUpMs;) ms += await workOff(queue, count, concurrency);
      let [done, ms] = [0, 0];
      for (; ms < measureMs; done += count) ms += await workOff(queue, count, concurrency);
      return (done * 1000) / ms;
    }),

  close: () => connection.disconnect?.(),
});
