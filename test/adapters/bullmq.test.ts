import { expect } from 'chai';
import { on, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { DelayedError, FlowProducer, Queue, QueueEvents, UnrecoverableError, Worker } from 'bullmq';
import { createBackendFactory, jobs } from '../../lib/adapters/bullmq/index.js';
import { Channel, Client } from '../../lib/index.js';
import { stderrLogger } from '../../lib/runtime/env.js';
import { eventually, freePortRange, sandbox } from '../support/processes.js';
import { recorded, rejection } from '../support/sim.js';

const logger = stderrLogger('silent');
const connection = {};
/** Far beyond a test's time, so that a worker that is not woken fails it. */
const NEVER_POLLS = { drainDelay: 3600 };

/** The first argument of each of the next `count` events. */
async function next(emitter, event, count) {
  const values = [];
  for await (const [value] of on(emitter, event)) if (values.push(value) === count) return values;
}

describe('BullMQ', () => {
  let opened = [];
  const { directory } = sandbox();
  const kept = (closable) => opened.unshift(closable) && closable;

  afterEach(async () => {
    for (const one of opened) await (one instanceof Worker ? one.close(true) : one.close());
    opened = [];
  });

  function bullOn(host, options) {
    const factory = createBackendFactory(host, options);
    return {
      queue: (name = 'q', more = {}) => kept(new Queue(name, { connection, ...more }, factory)),
      worker: (work, more = {}, name = 'q') =>
        kept(new Worker(name, work, { connection, ...NEVER_POLLS, ...more }, factory)),
      events: () => kept(new QueueEvents('q', { connection }, factory)),
      flows: (more = {}) => kept(new FlowProducer({ connection, ...more }, factory)),
    };
  }

  async function local(properties = {}) {
    const channel = kept(await Channel.open('local', { blocks: [jobs], properties, logger }));
    await channel.connect('test');
    return { channel, ...bullOn(channel) };
  }

  /** `start` starts, or restarts, one of the voters A and B. Both are needed for a quorum. */
  async function pair() {
    const [ports, folder] = [await freePortRange(2), directory()];
    const hosts = ports.map((port) => `127.0.0.1:${port}`);
    async function start(name) {
      const own = { bind_port: ports['AB'.indexOf(name)], data_dir: `${folder}/${name}` };
      const properties = { members: ['A', 'B'], hosts, ...own };
      const channel = await Channel.open('raft', { name, blocks: [jobs], properties, logger });
      opened.push({ close: () => channel.close({ graceful: false }) });
      await channel.connect('test');
      await channel.ready();
      return channel;
    }
    const [a, b] = await Promise.all(['A', 'B'].map(start));
    return { a, b, start, hosts };
  }

  it('runs jobs in order: last in first, then first in, then by priority', async () => {
    const { queue, worker } = await local();
    const given = { low: { priority: 9 }, one: {}, high: { priority: 1 }, two: {}, urgent: { lifo: true } };
    await queue().addBulk(Object.entries(given).map(([name, opts]) => ({ name, data: {}, opts })));
    const done = await next(
      worker(async () => {}),
      'completed',
      5,
    );
    expect(done.map(({ name }) => name)).to.eql(['urgent', 'one', 'two', 'high', 'low']);
  });

  it('wakes an idle worker for a new job, a due one, a retry and a resumed queue', async () => {
    const bull = await local();
    const queue = bull.queue();
    await queue.add('far', {}, { delay: 1e9 });
    const worker = bull.worker(async (job) => {
      if (job.attemptsMade + 1 < job.opts.attempts) throw new Error('Not yet');
    });
    await once(worker, 'drained');
    for (const options of [{}, { delay: 30 }, { attempts: 3, backoff: 10 }]) {
      const [[job]] = await Promise.all([once(worker, 'completed'), queue.add('job', {}, options)]);
      expect(job.processedOn - job.timestamp).to.be.at.least(options.delay ?? 0);
      expect(job.attemptsMade).to.equal(options.attempts ?? 1);
    }
    await queue.pause();
    await queue.add('held', {});
    expect(await queue.getJobCounts('waiting', 'active')).to.eql({ waiting: 1, active: 0 });
    await Promise.all([once(worker, 'completed'), queue.resume()]);
  });

  it('wakes a worker for a job that has delayed itself, however its calls interleave', async () => {
    const bull = await local();
    async function run(names, ticks) {
      const name = `${names} after ${ticks}`;
      await bull.queue(name).addBulk(names.map((name) => ({ name })));
      const bothStarted = sleep(15);
      async function work(job, token) {
        if (job.attemptsStarted > 1) return;
        await bothStarted;
        if (job.name === 'plain') return;
        if (job.name === 'near') for (let left = ticks; left > 0; left--) await null;
        await job.moveToDelayed(Date.now() + (job.name === 'near' ? 30 : 1e9), token);
        throw new DelayedError();
      }
      const done = recorded(bull.worker(work, { concurrency: 2 }, name), 'completed');
      await eventually(() =>
        expect(
          done.map((job) => job.name),
          name,
        ).to.contain('near'),
      );
    }
    for (const names of [['near'], ['plain', 'near'], ['far', 'near']])
      for (const ticks of [0, 5, 20]) await run(names, ticks);
  });

  it('tells a listener of a burst of large results, and gives a parent all of them', async () => {
    const bull = await local();
    const events = bull.events();
    await events.waitUntilReady();
    const children = Array(20).fill({ name: 'child', queueName: 'q' });
    await bull.flows().add({ name: 'parent', queueName: 'q', children });
    const work = async (job) =>
      job.name === 'child' ? 'x'.repeat(1e6) : Object.values(await job.getChildrenValues()).join('');
    const lengthIfParent = (job) => work(job).then((text) => (job.name === 'child' ? text : text.length));
    bull.worker(lengthIfParent, { concurrency: 20 });
    expect((await next(events, 'completed', 21)).at(-1).returnvalue).to.equal(20e6);
  });

  it('lists more jobs than may be read at once', async () => {
    const queue = (await local()).queue();
    const added = await queue.addBulk(Array(2500).fill({ name: 'job', data: {} }));
    expect((await queue.getWaiting()).map(({ id }) => id)).to.eql(added.map(({ id }) => id));
  });

  it('starts a worker and a listener that were made before the channel connected', async () => {
    const channel = kept(await Channel.open('local', { blocks: [jobs], logger }));
    const bull = bullOn(channel);
    const [worker, events] = [bull.worker(async () => 'done'), bull.events()];
    const errors = [worker, events].map((one) => recorded(one, 'error'));
    await channel.connect('test');
    await events.waitUntilReady();
    expect(await (await bull.queue().add('job', {})).waitUntilFinished(events)).to.equal('done');
    expect(errors[1][0].code).to.equal('NOT_CONNECTED');
  });

  it('keeps data, results, progress and logs as they were given', async () => {
    const bull = await local();
    const text = '"\\\n\0😀\ud800';
    const [queue, events] = [bull.queue(), bull.events()];
    await events.waitUntilReady();
    const progress = recorded(events, 'progress');
    bull.worker(async (job) => {
      await job.updateProgress({ text });
      await job.log(text);
      return job.data;
    });
    const data = JSON.parse('{"__proto__": 1}');
    const job = await queue.add(text, { data, text }, { jobId: `__proto__${text}` });
    expect(await job.waitUntilFinished(events)).to.eql({ data, text });
    expect(await queue.getJob(job.id)).to.deep.include({ name: text, progress: { text } });
    expect(await queue.getJobLogs(job.id)).to.eql({ logs: [text], count: 1 });
    await eventually(() => expect(progress).to.eql([{ jobId: job.id, data: { text } }]));
  });

  it('runs a parent after its children in other queues, and fails it with one that asks for that', async () => {
    const bull = await local();
    const prefix = 'a:b';
    const flows = bull.flows({ prefix });
    const parents = bull.worker(async (job) => Object.values(await job.getChildrenValues()), { prefix });
    const child = async ({ data }) => data.value ?? Promise.reject(new UnrecoverableError('No value'));
    bull.worker(child, { prefix }, 'children');
    const flowOf = (...values) => ({
      name: 'parent',
      queueName: 'q',
      children: values.map((value) => ({
        name: 'child',
        queueName: 'children',
        data: { value },
        opts: { failParentOnFailure: true },
      })),
    });
    const [[{ id }, values]] = await Promise.all([once(parents, 'completed'), flows.add(flowOf(1, 2))]);
    expect(values).to.eql([1, 2]);
    const tree = await flows.getFlow({ id, queueName: 'q', prefix });
    expect(tree.children.map(({ job }) => job.returnvalue)).to.eql([1, 2]);
    const [[, error]] = await Promise.all([once(parents, 'failed'), flows.add(flowOf(1, null))]);
    expect(error.message).to.match(/^child a:b:children:.* failed$/);
  });

  it('refuses a whole flow if one of its jobs has another parent', async () => {
    const bull = await local();
    const flowOf = (jobId) => ({
      name: 'parent',
      queueName: 'q',
      opts: { jobId },
      children: [{ name: 'child', queueName: 'q', opts: { jobId: 'child' } }],
    });
    await bull.flows().add(flowOf('first'));
    expect((await rejection(bull.flows().add(flowOf('second')))).code).to.equal(-7);
    expect(await bull.queue().getJob('second')).to.be.undefined;
  });

  it('lets only the worker that has a stalled job now complete it', async () => {
    const bull = await local();
    const queue = bull.queue();
    const worker = bull.worker(null, { lockDuration: 1, stalledInterval: 5 });
    await queue.add('job', {});
    const first = await worker.getNextJob('first');
    await Promise.all([once(worker, 'stalled'), worker.startStalledCheckTimer()]);
    const patient = bull.worker(null);
    const second = await patient.getNextJob('second');
    expect((await rejection(first.moveToCompleted('stale', 'first'))).message).to.match(/^Lock mismatch/);
    await second.moveToCompleted('fresh', 'second');
    expect(await queue.getJob(first.id)).to.include({ returnvalue: 'fresh', stalledCounter: 1 });
  });

  it('neither adds nor moves a run when every worker upserts its scheduler at start', async () => {
    const bull = await local();
    const queue = bull.queue();
    const upsert = () => queue.upsertJobScheduler('hourly', { every: 3_600_000 });
    const [[first]] = await Promise.all([
      once(
        bull.worker(async () => {}),
        'completed',
      ),
      upsert(),
    ]);
    const { next } = await queue.getJobScheduler('hourly');
    expect(next).to.equal(first.timestamp + 3_600_000);
    await Promise.all([upsert(), upsert()]);
    expect(await queue.getJobScheduler('hourly')).to.include({ next });
    expect(await queue.getJobCounts('delayed', 'completed', 'waiting')).to.eql({
      delayed: 1,
      completed: 1,
      waiting: 0,
    });
  });

  it('frees a deduplication id when its TTL ends', async () => {
    const queue = (await local()).queue();
    const add = (ttl) => queue.add('job', {}, { deduplication: { id: `for ${ttl}`, ttl } });
    const [lasting, brief] = [await add(1e6), await add(1)];
    await eventually(async () => expect(await queue.getDeduplicationJobId('for 1')).to.be.null);
    expect((await add(1e6)).id).to.equal(lasting.id);
    expect((await add(1)).id).not.to.equal(brief.id);
  });

  it('holds all workers to one rate limit and one concurrency', async () => {
    const bull = await local();
    const queue = bull.queue();
    await queue.addBulk(Array(4).fill({ name: 'job', data: {} }));
    await queue.setGlobalConcurrency(1);
    const [one, other] = [1, 2].map(() => bull.worker(null, { limiter: { max: 2, duration: 1e6 } }));
    const take = (worker) => worker.getNextJob('token', { block: false });
    const first = await take(one);
    expect(await take(other)).to.be.undefined;
    await first.moveToCompleted(null, 'token', false);
    await (await take(other)).moveToCompleted(null, 'token', false);
    expect(await take(one)).to.be.undefined;
    expect(await queue.getRateLimitTtl(2)).to.be.within(9e5, 1e6);
  });

  it('adds a bulk that is larger than one command, in order', async () => {
    const queue = (await local()).queue();
    const added = await queue.addBulk(Array(12).fill({ name: 'job', data: 'é'.repeat(500_000) }));
    expect(added.map(({ id }) => Number(id))).to.eql([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
    expect((await rejection(queue.add('job', 'x'.repeat(9e6)))).code).to.equal('TOO_LARGE');
  });

  it('takes a number that is text, and refuses one that is none', async () => {
    const queue = (await local()).queue();
    const { id } = await queue.add('job', {}, { delay: '60000' });
    expect(await queue.getJob(id)).to.include({ delay: 60_000 });
    expect((await rejection(queue.add('job', {}, { delay: '1m' }))).message).to.match(
      /delay must be a number/,
    );
  });

  it('refuses new jobs once finished ones fill the state, and goes on after a clean', async () => {
    const bull = await local({ max_state_size: '1MB' });
    const queue = bull.queue();
    bull.worker(async () => {});
    let error;
    while (!error) await queue.add('job', 'x'.repeat(20_000)).catch((refusal) => (error = refusal));
    expect(error.code).to.equal('STATE_FULL');
    expect(error.message).to.contain('removeOnComplete');
    await eventually(async () => expect(await queue.getJobCountByTypes('waiting', 'active')).to.equal(0));
    expect(await queue.clean(0, 0)).to.have.length.above(30);
    await queue.add('job', 'x'.repeat(20_000));
  });

  it('starts no job while results fill the state, and says so', async () => {
    const bull = await local({ max_state_size: '1MB' });
    const queue = bull.queue();
    await queue.addBulk(Array(100).fill({ name: 'job', data: {} }));
    const worker = bull.worker(async () => 'x'.repeat(50_000), { drainDelay: 0.01 });
    const [error] = await once(worker, 'error');
    worker.on('error', () => {});
    expect(error.code).to.equal('STATE_FULL');
    expect(bull.channel.status().stateBytes).to.be.below(1.2e6);
    expect(await queue.getJobCountByTypes('waiting', 'completed')).to.equal(100);
    const waiting = await queue.getWaitingCount();
    await queue.clean(0, 0);
    await eventually(async () => expect(await queue.getWaitingCount()).to.be.below(waiting));
  });

  it('serves a client, and lists its workers for as long as it is there', async () => {
    const { a, hosts } = await pair();
    const client = kept(await Client.connect(hosts, { name: 'X', logger }));
    const queue = bullOn(a).queue();
    const worker = bullOn(client).worker(async ({ data }) => data * 2, { name: 'doubler' });
    await once(worker, 'drained');
    const [[, result]] = await Promise.all([once(worker, 'completed'), queue.add('job', 21)]);
    expect(result).to.equal(42);
    expect((await queue.getWorkers()).map(({ addr }) => addr)).to.eql(['X']);
    worker.on('error', () => {});
    await client.close();
    expect(await queue.getWorkers()).to.eql([]);
  });

  it("rejects a producer's call with no quorum, while a worker keeps its result until there is one", async () => {
    const { a, b, start } = await pair();
    const queue = bullOn(a).queue();
    const { id } = await queue.add('job', {});
    const hasty = bullOn(a, { timeout: 100 });
    let runs = 0;
    async function work(job) {
      await b.close({ graceful: false });
      runs++;
      await Promise.all([job.updateProgress(50), job.log('Half way'), job.getChildrenValues()]);
      return runs;
    }
    const worker = hasty.worker(work, { lockDuration: 50, skipStalledCheck: true });
    const errors = recorded(worker, 'error');
    await eventually(() => expect(runs).to.equal(1));
    errors.length = 0;
    expect((await rejection(hasty.queue('other').add('job', {}))).code).to.be.oneOf([
      'TIMEOUT',
      'OUTCOME_UNKNOWN',
    ]);
    await eventually(() => expect(errors.map(({ code }) => code)).to.contain('TIMEOUT'));
    await start('B');
    await eventually(async () => expect(await queue.getJobState(id)).to.equal('completed'));
    expect(await queue.getJob(id)).to.include({ returnvalue: 1, attemptsMade: 1 });
  });

  for (const stop of ['close', 'pause'])
    it(`does not fail a job that has succeeded, at a ${stop}() with no quorum`, async () => {
      const { a, b, start } = await pair();
      const queue = bullOn(a).queue();
      const { id } = await queue.add('job', {});
      let stopped;
      async function work() {
        await b.close({ graceful: false });
        await eventually(() => expect(a.status().ready).to.be.false);
        stopped = worker[stop]();
      }
      const worker = bullOn(a, { timeout: 50 }).worker(work, { runRetryDelay: 10 });
      const failures = recorded(
        worker.on('error', () => {}),
        'failed',
      );
      // The quorum is back for whatever the worker sends once it has given up on the completion.
      const backend = worker.getBackend();
      const complete = backend.moveToCompleted.bind(backend);
      let restarted;
      backend.moveToCompleted = (...args) =>
        complete(...args).catch(async (error) => {
          await (restarted ??= start('B').then(() => a.ready()));
          throw error;
        });
      await eventually(() => expect(restarted).to.exist);
      await stopped;
      expect(failures).to.eql([]);
      expect(await queue.getJobState(id)).to.equal(stop === 'pause' ? 'completed' : 'active');
    });

  it('closes a worker and a listener with no quorum', async () => {
    const { a, b } = await pair();
    await b.close({ graceful: false });
    const bull = bullOn(a, { timeout: 50 });
    const all = [bull.worker(async () => {}), bull.events()];
    for (const one of all) one.on('error', () => {});
    await Promise.all(all.map((one) => once(one, 'error')));
    await Promise.all(all.map((one) => one.close()));
    expect(all[0].isRunning()).to.be.false;
  });

  it('leaves the event loop its turns when the channel is closed under a worker', async () => {
    const bull = await local();
    const worker = bull.worker(async () => {});
    await once(worker, 'drained');
    const errors = recorded(worker, 'error');
    await bull.channel.close();
    await eventually(() => expect(errors.map(({ code }) => code)).to.eql(['CLOSED']));
  });

  it('names the cure if the channel lacks the block', async () => {
    const channel = kept(await Channel.open('local'));
    expect(() => createBackendFactory(channel)).to.throw(/"bullmq".*Pass it to Channel.open in "blocks"/);
    expect(() => createBackendFactory({ host: 'redis' })).to.throw(/createBackendFactory/);
  });
});
