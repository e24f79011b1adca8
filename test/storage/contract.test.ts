import { expect } from 'chai';
import { Directory } from '../../lib/storage/directory.js';
import { FORMAT } from '../../lib/storage/open/identity.js';
import {
  appendSome,
  endOf,
  MemoryBench,
  owner,
  RealBench,
  record,
  recordsOf,
  rejection,
  SimulatedBench,
} from './harness.js';

for (const [name, Bench] of Object.entries({
  real: RealBench,
  memory: MemoryBench,
  simulated: SimulatedBench,
})) {
  describe(`storage on a ${name} disk`, () => {
    let bench;
    beforeEach(() => (bench = new Bench()));
    afterEach(async () => {
      await bench.closeAll();
      expect(bench.failures).to.deep.equal([]);
      expect(bench.warnings).to.deep.equal([]);
    });

    describe('the disk', () => {
      it('reads gaps and regrown ends as zeros, and stops at the end of the file', async () => {
        await bench.writeFile('file', 'abcdef');
        const file = await bench.run(bench.mount().open(bench.path('file'), 'update'));
        await bench.run(file.truncate(2));
        await bench.run(file.write(40_000, [Buffer.from('y'), Buffer.from('z')]));
        const expected = Buffer.concat([Buffer.from('ab'), Buffer.alloc(39_998), Buffer.from('yz')]);
        expect((await bench.run(file.read(0, 50_000))).equals(expected)).to.equal(true);
        expect(await bench.run(file.read(50_000, 1))).to.have.length(0);
        await bench.run(file.close());
        await rejection(bench.run(file.read(0, 1)), 'EBADF');
      });

      it("reports what is missing with the system's code", async () => {
        const disk = bench.mount();
        await rejection(bench.run(disk.list(bench.directory)), 'ENOENT');
        await rejection(bench.run(disk.open(bench.path('file'), 'create')), 'ENOENT');
        await bench.run(disk.makeDirectory(bench.directory));
        await rejection(bench.run(disk.open(bench.path('file'), 'update')), 'ENOENT');
        await rejection(bench.run(disk.remove(bench.path('file'))), 'ENOENT');
        await rejection(bench.run(disk.rename(bench.path('file'), bench.path('other'))), 'ENOENT');
      });
    });

    describe('the directory', () => {
      it('starts empty and keeps its disk id', async () => {
        const storage = await bench.open();
        expect(storage.log.last).to.deep.equal({ term: 0, index: 0 });
        expect(storage.hardState.read()).to.equal(undefined);
        expect(storage.snapshots.latest).to.equal(undefined);
        expect(storage.diskId).to.match(/^[0-9a-f]{16}$/);
        expect((await bench.reopen(storage)).diskId).to.equal(storage.diskId);
      });

      it('is refused while it is open, however often that is tried', async () => {
        const storage = await bench.open();
        await rejection(bench.open(), 'DATA_DIR_LOCKED');
        await rejection(bench.open({ directory: `${bench.directory}/` }), 'DATA_DIR_LOCKED');
        await bench.reopen(storage);
      });

      it('is refused to another member, cluster or protocol, and then still opens for its owner', async () => {
        await bench.run((await bench.open()).close());
        for (const field of Object.keys(owner)) {
          const error = await rejection(
            bench.open({ owner: { ...owner, [field]: 'other' } }),
            'DATA_DIR_MISMATCH',
          );
          expect(error.message).to.include('other').and.include(owner[field]);
        }
        await bench.open();
      });

      it("is refused, and left alone, if it holds another program's files", async () => {
        await bench.writeFile('manifest', 'theirs');
        await rejection(bench.open(), 'DATA_DIR_MISMATCH');
        expect(await bench.contents()).to.deep.equal({ manifest: Buffer.from('theirs') });
      });

      it('may hold lost+found and dot files', async () => {
        await bench.run(bench.mount().makeDirectory(bench.path('lost+found')));
        await bench.writeFile('.keep', '');
        await bench.open();
        expect(await bench.names()).to.include.members(['lost+found', '.keep', 'quorate.identity']);
      });

      it('is refused, and left alone, if a newer release wrote it', async () => {
        await bench.writeFile('snapshot-draft-0000000001', 'means something else by now');
        const directory = new Directory(bench.mount(), bench.directory);
        await bench.run(
          directory.writeChecked('quorate.identity', Buffer.from(JSON.stringify({ format: FORMAT + 1 }))),
        );
        const before = await bench.contents();
        await rejection(bench.open(), 'FORMAT_TOO_NEW');
        expect(await bench.contents()).to.deep.equal(before);
      });

      it('reports each file that has gone missing, and changes nothing', async () => {
        const storage = await bench.open();
        appendSome(storage.log, 50);
        await bench.snapshot(storage, { term: 1, index: 5 });
        storage.log.compact(5);
        await bench.run(storage.close());
        const files = await bench.contents();
        expect(await bench.names('log-')).to.have.length.above(2);

        for (const name of Object.keys(files).filter((name) => name !== 'quorate.lock')) {
          await bench.run(bench.mount().remove(bench.path(name)));
          const error = await rejection(bench.open(), 'DATA_DAMAGED');
          expect(error.message).to.include(name.startsWith('snapshot') ? 'snapshot' : bench.path(name));
          await bench.writeFile(name, files[name]);
          expect(await bench.contents()).to.deep.equal(files);
        }
      });

      it('refuses a segment size that it cannot use', async () => {
        for (const segmentBytes of [0, NaN, 2 ** 32])
          await rejection(bench.open({ segmentBytes }), 'BAD_OPTION');
      });
    });

    describe('the log', () => {
      it('keeps every field of every record, across segments', async () => {
        const storage = await bench.open();
        const records = [
          record(1, { data: '' }),
          record(2, { count: 1000, data: 'x'.repeat(40_000) }),
          record(1002, { term: 2 ** 40, count: 2 ** 32 - 1 }),
          record(1001 + 2 ** 32, { term: 2 ** 40 }),
        ];
        for (const each of records) storage.log.append(each);
        expect(storage.log.durableIndex).to.equal(0);
        await bench.durable(storage.log);

        const { log } = await bench.reopen(storage);
        expect(recordsOf(log)).to.deep.equal(records);
        expect(log.last).to.deep.equal(endOf(records[3]));
        expect(log.durableIndex).to.equal(log.last.index);
      });

      it('finds the record that holds an index, in any order of asking', async () => {
        const { log } = await bench.open({ segmentBytes: 1e6 });
        const holders = [undefined];
        while (holders.length < 500) {
          const next = record(holders.length, { count: 1 + bench.random.below(4) });
          log.append(next);
          holders.push(...Array(next.count).fill(next));
        }
        for (let asked = 0; asked < 2000; asked++) {
          const index = bench.random.below(holders.length + 2);
          expect(log.recordAt(index)).to.eql(holders[index]);
        }
      });

      it('counts the bytes after an index through truncation and compaction', async () => {
        const storage = await bench.open();
        const { log } = storage;
        appendSome(log, 10, { count: 2, data: 'x'.repeat(1000) });
        const each = log.bytesAfter(18);
        expect(each).to.be.within(1001, 1500);
        expect([0, 17, 19, 20].map((index) => log.bytesAfter(index) / each)).to.deep.equal([10, 2, 1, 0]);
        await bench.snapshot(storage, { term: 1, index: 4 });
        log.compact(4);
        log.truncateAfter(12);
        expect([0, 4, 10, 12].map((index) => log.bytesAfter(index) / each)).to.deep.equal([4, 4, 1, 0]);
      });

      it('removes truncated records from the disk, and nothing else', async () => {
        const storage = await bench.open();
        const old = appendSome(storage.log, 50);
        await bench.durable(storage.log);
        storage.log.truncateAfter(20);
        expect(storage.log.durableIndex).to.equal(20);
        const replacing = appendSome(storage.log, 3, { term: 2 });
        await bench.durable(storage.log);

        const onDisk = Buffer.concat(Object.values(await bench.contents()));
        expect(old.filter(({ data }) => onDisk.includes(data))).to.deep.equal(old.slice(0, 20));
        expect(recordsOf((await bench.reopen(storage)).log)).to.deep.equal([
          ...old.slice(0, 20),
          ...replacing,
        ]);
      });

      it('frees the segments that compaction covers', async () => {
        const storage = await bench.open();
        const records = appendSome(storage.log, 60);
        await bench.snapshot(storage, { term: 1, index: 58 });
        storage.log.compact(55);
        expect(storage.log.recordAt(55)).to.equal(undefined);

        const { log } = await bench.reopen(storage);
        expect(log.base).to.deep.equal({ term: 1, index: 55 });
        expect(recordsOf(log)).to.deep.equal(records.slice(55));
        expect(await bench.names('log-')).to.have.length(1);
      });

      it('continues after a reset', async () => {
        const storage = await bench.open();
        appendSome(storage.log, 30);
        await bench.snapshot(storage, { term: 3, index: 20 });
        storage.log.reset({ term: 3, index: 20 });
        const records = appendSome(storage.log, 2, { term: 3 });

        const { log } = await bench.reopen(storage);
        expect(log.base).to.deep.equal({ term: 3, index: 20 });
        expect(recordsOf(log)).to.deep.equal(records);
      });

      for (const [how, position] of Object.entries({
        'ends before': { term: 1, index: 40 },
        'disagrees with': { term: 2, index: 4 },
      })) {
        it(`is discarded on opening if it ${how} the latest snapshot`, async () => {
          const storage = await bench.open();
          appendSome(storage.log, 10);
          await bench.snapshot(storage, position);

          const { log } = await bench.reopen(storage);
          expect([log.base, log.last, log.durableIndex]).to.deep.equal([position, position, position.index]);
          expect(await bench.names('log-')).to.deep.equal([]);
        });
      }

      it('refuses a gap, and a cut inside a record', async () => {
        const { log } = await bench.open();
        log.append(record(1, { count: 3 }));
        for (const misuse of [
          () => log.append(record(5)),
          () => log.append(record(4, { count: 0 })),
          () => log.truncateAfter(2),
          () => log.truncateAfter(4),
          () => log.compact(2),
        ]) {
          expect(misuse).to.throw().with.property('code', 'INVARIANT_BROKEN');
        }
        expect(log.last).to.deep.equal({ term: 1, index: 3 });
      });
    });

    describe('the hard state', () => {
      it('shows the latest value at once, and confirms writes in order', async () => {
        const storage = await bench.open();
        const confirmed = [];
        for (const value of ['a', 'b', ''])
          storage.hardState.write(Buffer.from(value), () => confirmed.push(value));
        expect(storage.hardState.read()).to.deep.equal(Buffer.alloc(0));
        expect(confirmed).to.deep.equal([]);

        expect((await bench.reopen(storage)).hardState.read()).to.deep.equal(Buffer.alloc(0));
        expect(confirmed).to.deep.equal(['a', 'b', '']);
      });
    });

    describe('snapshots', () => {
      const at = (index) => ({ term: 1, index });

      it('give back the chunks that were written, a bounded amount at a time', async () => {
        const sizes = [0, 1, 700_000, 700_000, 0, 1_500_000, ...Array(1500).fill(3)];
        const chunks = sizes.map((size, place) => Buffer.alloc(size, place));
        const first = await bench.open();
        const info = await bench.snapshot(first, at(7), chunks);
        expect(info.bytes).to.equal((await bench.readFile('snapshot-0000000001')).length);

        const { snapshots } = await bench.reopen(first);
        expect(snapshots.latest).to.deep.equal({
          position: at(7),
          meta: Buffer.from('voters'),
          bytes: info.bytes,
        });
        expect(await bench.run(snapshots.read().nextChunks())).to.have.length(3);
        const read = await bench.readChunks(snapshots.read());
        expect(read.map(({ length }) => length)).to.deep.equal(sizes);
        expect(Buffer.concat(read).equals(Buffer.concat(chunks))).to.equal(true);
      });

      it('may have no chunks', async () => {
        const storage = await bench.open();
        await bench.run(storage.snapshots.create(at(1), Buffer.alloc(0)).commit());
        expect(await bench.readChunks((await bench.reopen(storage)).snapshots.read())).to.deep.equal([]);
      });

      it('stay readable after a newer one has replaced them', async () => {
        const storage = await bench.open();
        await bench.snapshot(storage, at(1));
        const reader = storage.snapshots.read();
        await bench.snapshot(storage, at(2));
        expect(await bench.names('snapshot')).to.have.length(1);
        expect(await bench.readChunks(reader)).to.deep.equal([Buffer.from('state at 1')]);
      });

      it('keep the furthest as the latest, whichever is committed last', async () => {
        const storage = await bench.open();
        const writers = [5, 9, 7].map((index) => storage.snapshots.create(at(index), Buffer.alloc(0)));
        await bench.run(Promise.all(writers.map((writer) => writer.commit())));
        await bench.snapshot(storage, at(8));
        expect(storage.snapshots.latest.position).to.deep.equal(at(9));
        expect(await bench.names('snapshot')).to.have.length(1);
        expect((await bench.reopen(storage)).snapshots.latest.position).to.deep.equal(at(9));
      });

      it('leave nothing when aborted in the middle of a write', async () => {
        const { snapshots } = await bench.open();
        const writer = snapshots.create(at(1), Buffer.alloc(0));
        await bench.run(Promise.all([writer.write([Buffer.alloc(100_000)]), writer.abort()]));
        await rejection(bench.run(writer.commit()), 'CLOSED');
        expect(await bench.names('snapshot')).to.deep.equal([]);
      });

      it('are ended by closing the storage', async () => {
        const storage = await bench.open();
        await bench.snapshot(storage, at(1));
        const reader = storage.snapshots.read();
        const writer = storage.snapshots.create(at(2), Buffer.alloc(0));
        await bench.run(writer.write([Buffer.from('half')]));
        await bench.run(storage.close());
        await rejection(bench.run(reader.nextChunks()), 'CLOSED');
        await rejection(bench.run(writer.commit()), 'CLOSED');
        expect(await bench.names('snapshot')).to.deep.equal(['snapshot-0000000001']);
      });
    });
  });
}
