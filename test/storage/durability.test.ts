import { expect } from 'chai';
import { appendSome, record, recordsOf, rejection, SimulatedBench } from './harness.js';

/** While `areHeld` is set, each write or sync of a file waits in `held`, oldest first, until it is called. */
function deferWrites(bench) {
  const requests = { areHeld: false, held: [] };
  const deferred =
    (operation) =>
    async (...args) => {
      if (requests.areHeld) await new Promise((resume) => requests.held.push(resume));
      return operation(...args);
    };
  const { mount } = bench;
  bench.mount = () => {
    const disk = mount();
    const open = async (...args) => {
      const file = await disk.open(...args);
      return { ...file, write: deferred(file.write), sync: deferred(file.sync) };
    };
    return { ...disk, open };
  };
  return requests;
}

describe('storage on a slow or failing disk', () => {
  let bench, disk, storage, log;
  const options = { segmentBytes: 1e6 };
  beforeEach(async () => {
    bench = new SimulatedBench();
    disk = bench.disk;
    storage = await bench.open(options);
    log = storage.log;
    appendSome(log, 1);
    await bench.durable(log);
  });

  it("gives one turn's appends one write and one sync", async () => {
    const { writes, syncs } = disk;
    appendSome(log, 500);
    await bench.durable(log);
    expect([disk.writes - writes, disk.syncs - syncs]).to.deep.equal([1, 1]);
  });

  it('gathers the appends that are made during a sync into the next one', async () => {
    const { syncs } = disk;
    const release = disk.holdSyncs();
    for (let turn = 0; turn < 10; turn++) {
      appendSome(log, 1);
      await bench.settle();
    }
    release();
    await bench.durable(log);
    expect(disk.syncs - syncs).to.equal(2);
  });

  it('reports neither records nor the hard state as durable before their sync', async () => {
    const reports = [];
    const release = disk.holdSyncs();
    log.onDurable = () => reports.push('log');
    appendSome(log, 1);
    storage.hardState.write(Buffer.from('vote'), () => reports.push('hard state'));
    await bench.settle();
    expect([reports, log.durableIndex]).to.deep.equal([[], 1]);
    release();
    await bench.settle();
    expect(reports).to.have.members(['log', 'hard state']);
  });

  it('does not let a late completion vouch for records that have replaced its own', async () => {
    const release = disk.holdSyncs();
    for (const term of [2, 3, 4]) {
      log.truncateAfter(1);
      appendSome(log, 6 - term, { term });
      await bench.settle();
    }
    const expected = recordsOf(log);
    release();
    await bench.until(() => log.durableIndex !== 1);
    expect(log.durableIndex).to.equal(3);
    disk.powerCut();
    expect(recordsOf((await bench.open(options)).log)).to.deep.equal(expected);
  });

  it('vouches only for what is stored, and never for less, on a disk that completes the newest request first', async () => {
    for (let completions = 0, isFinished = false; !isFinished; completions++) {
      bench = new SimulatedBench(completions);
      const requests = deferWrites(bench);
      const { log, hardState } = await bench.open(options);
      appendSome(log, 1);
      await bench.durable(log);
      await bench.settle();

      requests.areHeld = true;
      let [durableTerm, reported] = [0, 1];
      for (const term of [2, 3, 4]) {
        log.truncateAfter(1);
        appendSome(log, 6 - term, { term });
        await bench.settle();
        hardState.write(Buffer.of(term), () => (durableTerm = term));
        await bench.settle();
      }
      expect(requests.held, 'requests that can overtake each other').to.have.length.above(1);
      for (let done = 0; done < completions; done++) {
        requests.held.pop()();
        await bench.settle();
        expect(log.durableIndex).to.be.within(reported, log.last.index);
        reported = log.durableIndex;
      }
      isFinished = requests.held.length === 0;
      if (isFinished) expect([reported, durableTerm]).to.deep.equal([3, 4]);

      bench.disk.powerCut();
      requests.areHeld = false;
      const stored = await bench.open(options);
      expect(recordsOf(stored.log).slice(0, reported)).to.deep.equal(recordsOf(log).slice(0, reported));
      expect(stored.hardState.read()?.[0] ?? 0).to.be.at.least(durableTerm);
      expect(bench.failures).to.deep.equal([]);
    }
  });

  it('does not let a late completion vouch for records that follow a reset', async () => {
    await bench.snapshot(storage, { term: 2, index: 3 });
    const release = disk.holdSyncs();
    appendSome(log, 10);
    await bench.settle();
    log.reset({ term: 2, index: 3 });
    const expected = appendSome(log, 2, { term: 2 });
    release();
    await bench.until(() => log.durableIndex > 3);
    disk.powerCut();
    expect(recordsOf((await bench.open(options)).log)).to.deep.equal(expected);
  });

  it('compacts past the durable index, and says so outside the call', async () => {
    appendSome(log, 5);
    await bench.snapshot(storage, { term: 1, index: 9 });
    await bench.settle();
    const reports = [];
    log.onDurable = () => reports.push(log.durableIndex);
    const records = appendSome(log, 3);
    log.compact(9);
    expect([log.durableIndex, reports, records.at(-1).index]).to.deep.equal([9, [], 9]);
    await bench.settle();
    expect(reports).to.deep.equal([9]);
  });

  it('completes short writes', async () => {
    disk.shortWrites = true;
    appendSome(log, 40);
    storage.hardState.write(Buffer.from('vote'), () => {});
    await bench.snapshot(storage, { term: 1, index: 1 });
    await bench.settle();
    disk.powerCut();
    const reopened = await bench.open(options);
    expect(recordsOf(reopened.log)).to.deep.equal(recordsOf(log));
    expect(reopened.hardState.read()).to.deep.equal(Buffer.from('vote'));
    expect(await bench.readChunks(reopened.snapshots.read())).to.deep.equal([Buffer.from('state at 1')]);
  });

  for (const [what, change] of Object.entries({
    log: () => appendSome(log, 1),
    hardState: () => storage.hardState.write(Buffer.from('vote'), () => expect.fail('reported durable')),
  })) {
    it(`reports nothing as durable once a sync of the ${what} has failed`, async () => {
      const reports = [];
      log.onDurable = () => reports.push('log');
      disk.failSyncs = true;
      change();
      await bench.settle();
      disk.failSyncs = false;
      appendSome(log, 1);
      storage.hardState.write(Buffer.from('later'), () => reports.push('hard state'));
      await bench.settle();
      await bench.run(storage.close());
      expect([reports, log.durableIndex]).to.deep.equal([[], 1]);
      expect(bench.failures.map(({ code, cause }) => [code, cause.code])).to.deep.equal([
        ['DISK_FAILED', 'EIO'],
      ]);
    });
  }

  it('writes again what a failed sync left only in the page cache', async () => {
    disk.failSyncs = true;
    appendSome(log, 3);
    await bench.settle();
    disk.failSyncs = false;
    expect((await bench.reopen(storage, options)).log.durableIndex).to.equal(4);
    disk.powerCut();
    expect(recordsOf((await bench.open(options)).log)).to.deep.equal(recordsOf(log));
  });

  it('passes on what a callback throws, and stops', async () => {
    const thrown = new Error('bug in the protocol');
    log.onDurable = () => {
      throw thrown;
    };
    for (let turn = 0; turn < 2; turn++) {
      appendSome(log, 1);
      await bench.settle();
    }
    expect([bench.failures, log.durableIndex]).to.deep.equal([[thrown], 2]);
  });

  it('writes no change that is made after closing has begun', async () => {
    appendSome(log, 2);
    const closed = storage.close();
    log.truncateAfter(2);
    log.append(record(3, { term: 2 }));
    await bench.run(closed);
    expect(log.durableIndex).to.equal(2);
    expect((await bench.open(options)).log.last).to.deep.equal({ term: 1, index: 3 });
  });

  it('keeps the last good snapshot and its log through three snapshots that fill the disk', async () => {
    appendSome(log, 9);
    await bench.snapshot(storage, { term: 1, index: 5 });
    log.compact(5);
    await bench.settle();
    disk.capacityBytes = 200_000;
    for (let attempt = 0; attempt < 3; attempt++) {
      const error = await rejection(
        bench.snapshot(storage, log.last, [Buffer.alloc(300_000)]),
        'DISK_FAILED',
      );
      expect(error.cause.code).to.equal('ENOSPC');
      appendSome(log, 1);
      await bench.durable(log);
    }
    expect(await bench.names('snapshot')).to.have.length(1);
    disk.powerCut();

    const reopened = await bench.open(options);
    expect(await bench.readChunks(reopened.snapshots.read())).to.deep.equal([Buffer.from('state at 5')]);
    expect(recordsOf(reopened.log)).to.deep.equal(recordsOf(log));
    expect(bench.failures).to.deep.equal([]);
  });

  it('does not remove a snapshot while a reader is still opening it', async () => {
    await bench.snapshot(storage, { term: 1, index: 1 });
    disk.latencyMs = 1000;
    const reader = storage.snapshots.read();
    disk.latencyMs = 1;
    await bench.snapshot(storage, { term: 1, index: 2 });
    expect(await bench.readChunks(reader)).to.deep.equal([Buffer.from('state at 1')]);
  });

  it('starts on a disk that a half-written snapshot has filled', async () => {
    await bench.run(storage.snapshots.create(log.last, Buffer.alloc(0)).write([Buffer.alloc(50_000)]));
    disk.kill();
    disk.capacityBytes = disk.files().reduce((sum, { size }) => sum + size, 0);
    const reopened = await bench.open(options);
    expect([reopened.snapshots.latest, reopened.log.last.index]).to.deep.equal([undefined, 1]);
    expect(await bench.names('snapshot')).to.deep.equal([]);
  });

  it('names the directory when the disk fails during opening, and lets go of the lock', async () => {
    await bench.run(storage.close());
    disk.failSyncs = true;
    expect((await rejection(bench.open(), 'DISK_FAILED')).message).to.include(bench.directory);
    disk.failSyncs = false;
    await bench.open();
  });
});
