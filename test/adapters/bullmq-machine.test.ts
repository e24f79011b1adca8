import assert from 'node:assert/strict';
import { JobsMachine } from '../../lib/adapters/bullmq/machine/jobs-machine.js';
import { SortedList } from '../../lib/adapters/bullmq/machine/sorted-list.js';
import { captureOf, contextFor, outcomeOf, OverlappingReads, restored, seeded } from '../support/machines.js';

const QUEUES = ['bull:a', 'bull:b'];
const STATES = ['wait', 'prioritized', 'delayed', 'waiting-children', 'active', 'completed', 'failed'];

const encoded = (name, queueKey, now, argument) =>
  Buffer.from(JSON.stringify([name, queueKey, now, argument]));
const ask = (machine, queueKey, name, argument) =>
  JSON.parse(machine.query(encoded(name, queueKey, 0, argument)));
const idsIn = (machine, queueKey, lists) =>
  ask(machine, queueKey, 'ids', { lists, start: 0, end: -1, isAscending: true }).flat();
const savedText = (machine) => Buffer.concat([...machine.snapshot()]).toString();

/** Any command, on so few ids that they meet each other. */
function randomCommand(random, machine, now) {
  const maybe = (value, chance = 0.3) => (random.chance(chance) ? value : undefined);
  const text = () => JSON.stringify(random.pick(['', 'é', '😀', '\ud800', 'x'.repeat(5000)]));
  const customId = () => `job${random.integer(1, 40)}`;
  const queueKey = random.pick(QUEUES);
  const among = (...lists) => random.pick([...idsIn(machine, queueKey, lists), customId()]);
  const id = () => among(...STATES);
  const held = () => ({ id: among('active'), token: random.pick(['t', 't', 't', 'u', '0']) });
  const take = () => ({
    token: 't',
    lockMs: 500,
    worker: maybe('w'),
    limiter: maybe({ max: 3, duration: 200 }),
  });
  const flags = () => ({ [random.pick(['fpof', 'cpof', 'idof', 'rdof', 'none'])]: true });
  const failure = () => ({ failedReason: text(), stacktrace: text(), trace: maybe('trace') });
  const iteration = () => ({ opts: '{}', dueAt: now + 100 * random.integer(0, 3) });
  const job = (extra) => ({
    name: 'job',
    data: text(),
    opts: '{}',
    timestamp: now,
    delay: maybe(300),
    priority: maybe(random.integer(1, 3)),
    lifo: maybe(true),
    ...extra,
  });
  const deduplication = () => ({
    id: random.pick(['d', 'e']),
    ttl: maybe(400),
    ...Object.fromEntries(
      ['extend', 'replace', 'reschedule', 'keepLastIfActive'].map((one) => [one, maybe(true)]),
    ),
  });
  function flow(parent, depth) {
    const address = { queueKey: random.pick(QUEUES), id: customId() };
    const count = depth > 0 ? random.integer(0, 2) : 0;
    const children = Array.from({ length: count }, () => flow({ ...address, ...flags() }, depth - 1));
    return [job({ ...address, parent, hasChildren: count > 0 }), ...children.flat()];
  }
  const common = {
    add: () => {
      const link = random.pick([
        {},
        { deduplication: deduplication() },
        { parent: { queueKey, id: id(), ...flags() } },
      ]);
      return { jobs: [job({ id: maybe(customId()), ...link })] };
    },
    addFlows: () => ({ jobs: flow(undefined, 2) }),
    take,
    finish: () => ({
      ...held(),
      ...random.pick([
        { state: 'completed', returnvalue: text() },
        { state: 'failed', failure: failure() },
      ]),
      keep: maybe(random.pick([{ count: 0 }, { count: 3 }, { age: 1 }])),
      metricsPoints: maybe(5),
      next: maybe(take()),
    }),
  };
  const rare = {
    postpone: () => ({
      ...held(),
      delay: 100,
      dueAt: now + 100,
      failure: maybe(failure()),
      next: maybe(take()),
    }),
    retry: () => ({ ...held(), lifo: false, failure: failure() }),
    giveBack: held,
    awaitChildren: held,
    extendLocks: () => ({ locks: [held()], lockMs: 500 }),
    recoverStalled: () => ({ intervalMs: 100, maxCount: 1 }),
    setData: () => ({ id: id(), data: text() }),
    setProgress: () => ({ id: id(), progress: text() }),
    addLog: () => ({ id: id(), line: text(), keep: maybe(2) }),
    trimLogs: () => ({ id: id(), keep: random.integer(0, 2) }),
    setDelay: () => ({ id: among('delayed'), delay: 50 }),
    setPriority: () => ({ id: id(), priority: random.integer(0, 2), lifo: random.chance(0.5) }),
    promote: () => ({ id: among('delayed') }),
    promoteAll: () => ({ count: 2 }),
    runAgain: () => ({ id: among('failed', 'completed'), state: random.pick(['failed', 'completed']) }),
    runAllAgain: () => ({ state: 'failed', count: 2, until: now }),
    remove: () => ({ id: id(), withChildren: random.chance(0.5) }),
    removeUnprocessedChildren: () => ({ id: id() }),
    removeDependency: () => ({ id: id() }),
    drain: () => ({ withDelayed: random.chance(0.5) }),
    clean: () => ({ state: random.pick(STATES), until: now - 300, limit: 3 }),
    releaseDeduplication: () => ({ id: 'd' }),
    upsertScheduler: () => ({
      settings: { id: 's', name: 's', data: text(), opts: '{}', every: maybe(200, 0.5) },
      iteration: iteration(),
    }),
    advanceScheduler: () => ({ id: 's', takenId: among('active'), iteration: iteration() }),
    removeScheduler: () => ({ id: 's' }),
    setPaused: () => ({ isPaused: random.chance(0.2) }),
    setMeta: () => ({ entries: [['concurrency', String(random.integer(2, 9))]] }),
    deleteMeta: () => ({ fields: ['concurrency'] }),
    limitRate: () => ({ ms: 100 }),
    publish: () => ({ fields: ['event', text()], keep: 5 }),
    connect: () => ({ id: customId(), name: 'worker', member: 'A' }),
  };
  const [name, argument] = random.pick(Object.entries(random.chance(0.6) ? common : rare));
  return encoded(name, queueKey, now, argument());
}

/** Applies random commands to `machine`. `after` gets each with its outcome, and the context. */
function exercise(random, machine, count, after) {
  const context = contextFor(machine);
  for (let left = count; left > 0; left--) {
    if (left % 200 === 0) context.limit = context.stateLimit = random.pick([Infinity, 400_000, 100_000]);
    context.time = context.expiryTime += random.chance(0.01) ? 70_000 : random.integer(0, 40);
    const command = randomCommand(random, machine, context.time);
    if (machine.dueAt() <= context.expiryTime) machine.advance(context);
    after(command, outcomeOf(machine, context, command), context);
  }
  return context;
}

describe("BullMQ's machine", () => {
  it(
    'goes on from a snapshot exactly as the machine that it was taken of',
    seeded(12, (random) => {
      const machine = new JobsMachine();
      let copy = new JobsMachine();
      exercise(random, machine, 600, (command, outcome, context) => {
        const own = { ...context, hasRoomFor: (bytes) => copy.heldBytes + bytes <= context.limit };
        if (copy.dueAt() <= context.expiryTime) copy.advance(own);
        assert.equal(outcomeOf(copy, own, command), outcome, String(command));
        if (random.chance(0.05)) copy = restored(new JobsMachine(), copy.snapshot());
        assert.equal(copy.heldBytes, machine.heldBytes, String(command));
      });
      assert.equal(savedText(copy), savedText(machine));
    }),
  );

  it(
    'is captured as it was, while commands go on',
    seeded(8, (random) => {
      const machine = new JobsMachine();
      const reads = new OverlappingReads(random, () => captureOf(machine, savedText));
      exercise(random, machine, 600, () => reads.step({ opening: 0.05, reading: 0.1, most: 1 }));
      reads.finish();
      assert(reads.completed > 0);
    }),
  );

  it(
    'leaves no parent waiting for nothing, and holds nothing once its queues are obliterated',
    seeded(12, (random) => {
      const machine = new JobsMachine();
      const context = exercise(random, machine, 600, (command) => {
        for (const queueKey of QUEUES)
          for (const id of idsIn(machine, queueKey, ['waiting-children'])) {
            const page = { id, status: 'unprocessed', start: 0, end: -1 };
            const { children } = ask(machine, queueKey, 'children', page);
            assert(children.length > 0, `${id} has no child to wait for after ${command}`);
            for (const child of children) {
              const parent = ask(machine, child.queueKey, 'job', child)?.parent;
              assert.deepEqual([parent?.queueKey, parent?.id], [queueKey, id], `${id} after ${command}`);
            }
          }
      });
      // Each may wake parents in the other.
      for (const queueKey of [...QUEUES, ...QUEUES]) {
        machine.apply(encoded('setPaused', queueKey, 0, { isPaused: true }), context);
        const obliterate = encoded('obliterate', queueKey, 0, { force: true, count: 7 });
        while (machine.apply(obliterate, context) === '"more"');
      }
      machine.sessionEnded(context);
      assert.equal(machine.heldBytes, 0);
    }),
  );
});

describe("BullMQ's machine, short of room", () => {
  const TAKE = { token: 't', lockMs: 1000 };

  function machineWith(limit) {
    const machine = new JobsMachine();
    const context = Object.assign(contextFor(machine), { limit, stateLimit: limit });
    const run = (name, queueKey, argument) =>
      outcomeOf(machine, context, encoded(name, queueKey, context.time, argument));
    return {
      machine,
      context,
      add: (queueKey, data = '{}') =>
        run('add', queueKey, { jobs: [{ name: 'job', data, opts: '{}', timestamp: 0 }] }),
      /** False if no job was started. */
      work(queueKey, outcome) {
        const taken = run('take', queueKey, TAKE);
        const id = taken !== 'STATE_FULL' && JSON.parse(taken).job?.id;
        return Boolean(id && run('finish', queueKey, { id, token: 't', state: 'completed', ...outcome }));
      },
      pass(ms) {
        context.time = context.expiryTime += ms;
        if (machine.dueAt() <= context.expiryTime) machine.advance(context);
      },
    };
  }

  for (const [keep, expected] of [
    [{ count: 0 }, 'works off a backlog above the limit, if that frees memory'],
    [undefined, 'stops at a backlog above the limit, if its results take more'],
  ])
    it(expected, () => {
      const { machine, context, add, work, pass } = machineWith(Infinity);
      for (let left = 300; left > 0; left--) add('q', 'x'.repeat(10_000));
      context.limit = context.stateLimit = 1e6;
      const before = machine.heldBytes;
      let done = 0;
      for (; work('q', { keep, returnvalue: 'x'.repeat(5000) }); pass(500)) done++;
      assert.equal(done === 300, keep !== undefined);
      assert(machine.heldBytes < 1.15 * before);
    });

  it('drops the old events of all queues rather than refuse a job, and gives their memory back', () => {
    const { machine, add, work, pass } = machineWith(2e6);
    for (let number = 0; number < 2000; number++, pass(10)) {
      const queueKey = `q${Math.floor(number / 100)}`;
      assert.notEqual(add(queueKey), 'STATE_FULL');
      assert(work(queueKey, { keep: { count: 0 }, returnvalue: 'x'.repeat(2000) }));
    }
    pass(11_000);
    assert(machine.heldBytes < 2e5);
    assert.equal(machine.dueAt(), undefined);
  });
});

describe('SortedList', () => {
  it(
    'agrees with a sorted array',
    seeded(5, (random) => {
      const [list, items] = [new SortedList(), []];
      for (let order = 1; order <= 4000; order++) {
        if (items.length > 0 && random.chance(order > 2000 ? 0.7 : 0.2))
          list.delete(...items.splice(random.pick([0, random.integer(0, items.length - 1)]), 1));
        else {
          const item = {
            score: random.pick([order, random.integer(0, 9)]),
            order: random.pick([order, -order]),
          };
          list.add(item);
          items.push(item);
          items.sort((a, b) => a.score - b.score || a.order - b.order);
        }
        if (order % 20 > 0) continue;
        const [start, end, score] = [
          random.integer(0, 900),
          random.integer(-900, 900),
          random.integer(0, 12),
        ];
        assert.deepEqual([...list], items);
        assert.deepEqual(list.range(start, end), items.slice(start, end + 1 || undefined));
        assert.deepEqual(
          list.range(start, end, false),
          items.toReversed().slice(start, end + 1 || undefined),
        );
        assert.equal(list.countBelow(score), items.filter((item) => item.score < score).length);
      }
    }),
  );
});
