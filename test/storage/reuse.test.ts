import assert from 'node:assert/strict';
import { ByteQueue } from '../../lib/storage/log/byte-queue.js';
import { endOf, recordsOf, seededRandom, SimulatedBench } from './harness.js';

/** Records of one size, so that a file's old frames lie just where new ones would. */
const recordAt = (index, bytes) => ({
  index,
  count: 1,
  term: 1,
  time: 0,
  kind: 0,
  data: Buffer.alloc(bytes, index),
});

async function append(bench, log, count, bytes = 100) {
  for (let left = count; left > 0; left--) {
    log.append(recordAt(log.last.index + 1, bytes));
    await bench.durable(log);
  }
}

async function compact(bench, storage) {
  const position = storage.log.last;
  await bench.snapshot(storage, position);
  storage.log.compact(position.index);
}

const expected = ({ base, last }, bytes = 100) =>
  Array.from({ length: last.index - base.index }, (_, place) => recordAt(base.index + 1 + place, bytes));

describe('The files of compacted segments', () => {
  it('are written over, and none of their old records comes back after a crash', async () => {
    for (let appended = 1; appended <= 20; appended++) {
      const bench = new SimulatedBench(appended);
      const storage = await bench.open();
      await append(bench, storage.log, 40);
      await compact(bench, storage);
      await append(bench, storage.log, appended);
      const newest = await bench.readFile((await bench.names('log-')).at(-1));
      const hasOldRecord = expected({ base: { index: 0 }, last: { index: 40 } }).some(({ data }) =>
        newest.includes(data),
      );
      bench.disk.powerCut();

      const { log } = await bench.open();
      assert.deepEqual(log.last, { term: 1, index: 40 + appended });
      assert.deepEqual(recordsOf(log), expected(log));
      assert.equal(log.mayBeShort, false);
      if (hasOldRecord && appended > 8) return;
    }
    assert.fail('No file was used again.');
  });

  it('give neither old records nor damage after a power cut at any step of their reuse', async () => {
    for (let steps = 0, isDone = false; !isDone; steps++) {
      const bench = new SimulatedBench(steps);
      const storage = await bench.open({ segmentBytes: 400 });
      await append(bench, storage.log, 12);
      await compact(bench, storage);
      const old = storage.log;
      old.onDurable = () => old.last.index < 20 && old.append(recordAt(old.last.index + 1, 100));
      old.onDurable();
      for (let step = 0; step < steps && !isDone; step++) isDone = !(await bench.clock.step());
      const { durableIndex, last } = old;
      bench.disk.powerCut();

      const { log } = await bench.open();
      assert.ok(log.last.index >= durableIndex && log.last.index <= last.index, `after ${steps} steps`);
      assert.deepEqual(recordsOf(log), expected(log));
      if (isDone) assert.deepEqual([log.last.index, log.mayBeShort], [20, false]);
    }
  });

  it('are few, and go at a close', async () => {
    const bench = new SimulatedBench();
    const storage = await bench.open();
    await append(bench, storage.log, 100);
    await compact(bench, storage);
    await bench.run(new Promise((resolve) => bench.clock.after(1000, resolve)));
    assert.equal((await bench.names('log-')).length, 1 + 3);
    await bench.closeAll();
    assert.equal((await bench.names('log-')).length, 1);
  });
});

describe("The memory of a log's committed records", () => {
  it('is used again, while what was read from it stays as it was', async () => {
    const bench = new SimulatedBench();
    const storage = await bench.open({ segmentBytes: 1e6 });
    const { log } = storage;
    log.committed = () => ({ term: 1, index: log.durableIndex });
    const bytes = 50_000;
    const read = [];
    for (let round = 0; round < 3; round++) {
      await append(bench, log, 6, bytes);
      assert.notEqual(log.recordAt(log.base.index + 1).data, log.recordAt(log.base.index + 1).data);
      read.push(...recordsOf(log));
      await compact(bench, storage);
    }
    assert.deepEqual(read, expected({ base: { index: 0 }, last: endOf(read.at(-1)) }, bytes));
    await bench.closeAll();
  });

  it('gives back what was added, across any blocks', () => {
    const random = seededRandom(1);
    const timers = new Set();
    const after = () => {
      const timer = { cancel: () => timers.delete(timer) };
      timers.add(timer);
      return timer;
    };
    const queue = new ByteQueue({ after });
    const kept = [];
    for (let step = 0; step < 300; step++) {
      const bytes = Buffer.alloc([0, 1, 65_536, random.below(200_000)][random.below(4)], `${step},`);
      kept.push({ offset: queue.end, bytes });
      queue.add(bytes);
      kept.splice(0, random.below(4) === 0 ? random.below(kept.length + 1) : 0);
      queue.forgetBefore(kept[0]?.offset ?? queue.end);
      for (const { offset, bytes } of kept) assert.ok(queue.read(offset, bytes.length).equals(bytes));
    }
    queue.release();
    assert.equal(timers.size, 0);
  });
});
