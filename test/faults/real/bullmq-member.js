import { randomInt, randomUUID } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { FlowProducer, Queue, setDefaultBackendFactory, Worker } from 'bullmq';
import { createBackendFactory } from 'quorate/bullmq';
import { outcomeOf, WAIT } from './outcome.js';

const QUEUE = 'faults';
const OPTIONS = { connection: {}, streams: { events: { maxLen: 1e9 } } };
/** Short locks, so that a paused or cut-off worker often comes back to a job that another has taken. */
const WORKER = { concurrency: 4, lockDuration: 1000, stalledInterval: 500, maxStalledCount: 1e6 };
const LOST_LOCK = /^(Missing lock|Lock mismatch|could not renew lock)/;
const RETRIES = { attempts: 1e6, backoff: 50 };

/** Starts a worker, which notes each completion that it is told of in `ledger`. Returns the calls of a producer. */
export function startJobs(channel, ledger) {
  setDefaultBackendFactory(createBackendFactory(channel, WAIT));
  const [queue, flows] = [new Queue(QUEUE, OPTIONS), new FlowProducer(OPTIONS)];

  async function work(job) {
    await sleep(randomInt(200));
    if (randomInt(5) === 0) throw new Error('This attempt fails.');
    return { attempt: randomUUID(), children: Object.keys(await job.getChildrenValues()).length };
  }
  new Worker(QUEUE, work, { ...OPTIONS, ...WORKER })
    .on('completed', ({ id }, { attempt }) => appendFileSync(ledger, `${id} ${attempt}\n`))
    .on('error', (error) => {
      // Anything that is printed fails the run.
      if (!['TIMEOUT', 'OUTCOME_UNKNOWN'].includes(error.code) && !LOST_LOCK.test(error.message))
        console.error(error);
    });

  const nodeOf = (jobId) => ({
    name: 'job',
    queueName: QUEUE,
    opts: { ...RETRIES, jobId, priority: randomInt(3), delay: randomInt(2) * 300 },
  });

  async function completionEvents() {
    const ids = [];
    for (let last = '0', page; (page = await queue.getBackend().readEvents(last, 1));) {
      const [[, events]] = page;
      for (const [, [, event, , id]] of events) if (event === 'completed') ids.push(id);
      [last] = events.at(-1);
    }
    return ids;
  }

  const calls = {
    addFlow: ({ ids: [root, ...children] }) =>
      flows.add({ ...nodeOf(root), children: children.map(nodeOf) }).then(() => {}),
    unfinished: async () => (await queue.getJobCountByTypes()) - (await queue.getCompletedCount()),
    audit: async () => ({
      results: (await queue.getCompleted()).map(({ id, returnvalue }) => [id, returnvalue]),
      events: await completionEvents(),
    }),
  };
  return (request) =>
    outcomeOf(async () => ({ output: await calls[request.op](request) }), ['TIMEOUT', 'READ_OVERTAKEN']);
}
