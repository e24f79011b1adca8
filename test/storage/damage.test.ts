import { expect } from 'chai';
import { backupOf, restoreBackup } from '../../lib/storage/backup.js';
import { Directory } from '../../lib/storage/directory.js';
import { readManifest, replaceManifest } from '../../lib/storage/log/manifest.js';
import { NO_POSITION } from '../../lib/storage/position.js';
import { encodeFrames, encodeSeal, frameBytes, MARK_BYTES } from '../../lib/storage/log/segment-format.js';
import { appendSome, MemoryBench, record, recordsOf, rejection, SimulatedBench } from './harness.js';

const SEGMENT = 'log-0000000001';
const bytesOf = (records) => records.reduce((sum, each) => sum + frameBytes(each), 0);

describe('storage with torn or damaged files', () => {
  let bench;
  beforeEach(() => (bench = new SimulatedBench()));

  /** Kills the process with one write synced and a second, of these records, not. */
  async function dieBeforeSync(unsynced) {
    const { log } = await bench.open({ segmentBytes: 8192 });
    const synced = appendSome(log, 3);
    await bench.durable(log);
    const release = bench.disk.holdSyncs();
    for (const each of unsynced(bytesOf(synced))) log.append(each);
    await bench.settle();
    bench.disk.kill();
    release();
    return synced;
  }

  async function zero(from, to) {
    await bench.writeFile(SEGMENT, (await bench.readFile(SEGMENT)).fill(0, from, to));
  }

  it('drops an unsynced write of which only the later block arrived, for good', async () => {
    const synced = await dieBeforeSync(() => Array.from({ length: 12 }, (_, n) => record(4 + n)));
    await zero(bytesOf(synced), 512);

    const { log } = await bench.open();
    expect(recordsOf(log)).to.deep.equal(synced);
    expect([log.mayBeShort, bench.warnings.length]).to.eql([true, 1]);
    const later = appendSome(log, 1, { term: 2 });
    await bench.durable(log);
    bench.disk.powerCut();
    expect(recordsOf((await bench.open()).log)).to.deep.equal([...synced, ...later]);
  });

  it('does not take the bytes of a command for frames of its own', async () => {
    const synced = await dieBeforeSync((start) => {
      const inside = start + frameBytes(record(4, { data: '' }));
      const lookalike = Buffer.concat(encodeFrames([record(5)], inside, 0, NO_POSITION));
      return [
        record(4, {
          data: Buffer.concat([
            lookalike,
            encodeSeal(inside + lookalike.length - MARK_BYTES, 0, NO_POSITION),
          ]),
        }),
      ];
    });
    await zero(bytesOf(synced), bytesOf(synced) + 4);
    expect(recordsOf((await bench.open()).log)).to.deep.equal(synced);
  });

  it('reports a lost block that a later write knows to have been synced', async () => {
    const synced = await dieBeforeSync(() => [record(4)]);
    await zero(0, bytesOf(synced));
    const error = await rejection(bench.open(), 'DATA_DAMAGED');
    expect(error.message).to.include(bench.path(SEGMENT)).and.include('byte 0');
  });

  it('reports a closed segment or a snapshot that has been cut short, at any length', async () => {
    const storage = await bench.open();
    appendSome(storage.log, 2);
    await bench.snapshot(storage, { term: 1, index: 1 });
    await bench.run(storage.close());
    for (const name of [SEGMENT, 'snapshot-0000000001']) {
      const whole = await bench.readFile(name);
      for (let length = 0; length < whole.length; length++) {
        await bench.writeFile(name, whole.subarray(0, length));
        expect((await rejection(bench.open(), 'DATA_DAMAGED')).message).to.include(name);
      }
      await bench.writeFile(name, whole);
    }
  });

  for (const [when, stop] of Object.entries({
    'a clean close': (storage) => bench.run(storage.close()),
    'a kill while idle': () => bench.settle(),
  })) {
    it(`reports a flipped bit in any byte that matters after ${when}, and changes nothing`, async () => {
      const storage = await bench.open({ segmentBytes: 200 });
      const records = [];
      for (const number of [2, 2, 1]) {
        records.push(...appendSome(storage.log, number));
        await bench.durable(storage.log);
      }
      storage.hardState.write(Buffer.from('vote'), () => {});
      await bench.snapshot(storage, { term: 1, index: 1 }, [
        Buffer.from('one'),
        Buffer.alloc(0),
        Buffer.from('two'),
      ]);
      await stop(storage);
      bench.disk.kill();

      const lengths = {
        [bench.path(SEGMENT)]: bytesOf(records.slice(0, 4)),
        [bench.path('log-0000000002')]: bytesOf(records.slice(4)),
      };
      const openAndRead = async () => bench.readChunks((await bench.open()).snapshots.read());
      // The snapshot comes last: opening gets past damage to a chunk, and so closes the open segment.
      for (const { path, size } of bench.disk.files()) {
        const { writes } = bench.disk;
        for (let offset = 0; offset < (lengths[path] ?? size); offset++) {
          const bit = bench.random.below(8);
          bench.disk.flipBit(path, offset, bit);
          const error = await rejection(openAndRead(), 'DATA_DAMAGED');
          expect(error.message).to.include(path);
          bench.disk.kill();
          bench.disk.flipBit(path, offset, bit);
        }
        if (!path.includes('snapshot')) expect(bench.disk.writes).to.equal(writes);
      }
      expect(recordsOf((await bench.open()).log)).to.deep.equal(records);
    });
  }

  it('loses nothing to a flipped bit beyond the last record', async () => {
    const { log } = await bench.open();
    const records = appendSome(log, 2);
    await bench.settle();
    bench.disk.kill();
    bench.disk.flipBit(bench.path(SEGMENT), bytesOf(records) + 9);
    const opened = await bench.open();
    expect([recordsOf(opened.log), opened.log.mayBeShort]).to.eql([records, false]);
  });

  it('marks the log as maybe short if its open segment is cut or zeroed from any byte on, unless its end mark is left', async () => {
    const storage = await bench.open({ segmentBytes: 8192 });
    const records = [];
    for (const number of [1, 2]) {
      records.push(...appendSome(storage.log, number));
      await bench.durable(storage.log);
    }
    bench.disk.kill();
    const [whole, manifest] = [await bench.readFile(SEGMENT), await bench.readFile('manifest')];
    const end = bytesOf(records) + MARK_BYTES;
    for (let from = 0; from <= end; from++) {
      for (const bytes of [whole.subarray(0, from), Buffer.from(whole).fill(0, from)]) {
        await bench.writeFile(SEGMENT, bytes);
        await bench.writeFile('manifest', manifest);
        expect((await bench.open()).log.mayBeShort, `from byte ${from}`).to.equal(from < end);
        bench.disk.kill();
      }
    }
  });

  it('keeps that mark across restarts, until it is told that the log is whole', async () => {
    const synced = await dieBeforeSync(() => [record(4)]);
    bench.disk.flipBit(bench.path(SEGMENT), bytesOf(synced) + 20);
    const storage = await bench.reopen(await bench.open());
    expect([recordsOf(storage.log), storage.log.mayBeShort]).to.eql([synced, true]);
    storage.log.mayBeShort = false;
    expect((await bench.reopen(storage)).log.mayBeShort).to.be.false;
  });

  it('remembers the committed position that its last write took along', async () => {
    const { log } = await bench.open();
    log.committed = () => ({ term: 1, index: 2 });
    appendSome(log, 3);
    await bench.durable(log);
    bench.disk.powerCut();
    expect((await bench.reopen(await bench.open())).log.committed()).to.eql({ term: 1, index: 2 });
  });
});

describe('storage with nonsense behind a good checksum', () => {
  let bench;
  let directory;
  beforeEach(async () => {
    bench = new MemoryBench();
    directory = new Directory(bench.mount(), bench.directory);
  });
  afterEach(() => bench.closeAll());

  const editManifest = async (edit) => {
    const manifest = await readManifest(directory);
    await replaceManifest(directory, { ...manifest, ...edit(manifest.segments[0]) });
  };

  for (const [what, file, spoil] of [
    [
      'an identity that is not JSON',
      'quorate.identity',
      () => directory.writeChecked('quorate.identity', Buffer.from('{')),
    ],
    ['a log that begins before 0', 'manifest', () => editManifest(() => ({ base: { term: -1, index: -1 } }))],
    ['a next segment that exists', 'manifest', () => editManifest(() => ({ nextNumber: 1 }))],
    [
      'a negative length',
      'manifest',
      () => editManifest((first) => ({ segments: [{ ...first, length: -1 }] })),
    ],
    ['a negative salt', 'manifest', () => editManifest((first) => ({ segments: [{ ...first, salt: -1 }] }))],
    [
      'a term that is no integer',
      SEGMENT,
      async () => {
        const [{ salt }] = (await readManifest(directory)).segments;
        await bench.writeFile(
          SEGMENT,
          Buffer.concat(encodeFrames([{ ...record(1), term: NaN }], 0, salt, NO_POSITION)),
        );
      },
    ],
    [
      'a snapshot of a negative term',
      'snapshot',
      async () => {
        const storage = await bench.open();
        await bench.snapshot(storage, { term: -1, index: 1 });
        await storage.close();
      },
    ],
  ]) {
    it(`reports ${what}`, async () => {
      const storage = await bench.open();
      appendSome(storage.log, 1);
      await storage.close();
      await spoil();
      expect((await rejection(bench.open(), 'DATA_DAMAGED')).message).to.include(bench.path(file));
    });
  }

  it('refuses a backup of a negative index', async () => {
    const backup = backupOf(
      { id: '', index: -8, time: 0, foundedAt: 0 },
      { nextChunks: () => [], close() {} },
    );
    await rejection(
      restoreBackup(await bench.open(), backup, () => Buffer.alloc(0)),
      'BAD_BACKUP',
    );
    expect(await bench.names('snapshot')).to.eql([]);
  });
});
