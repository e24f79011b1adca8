import { expect } from 'chai';
import { rejection, SimulatedBench } from './harness.js';

/** A bench with `file` durably in its directory, and the file open for writing. */
async function withFile(seed, contents = '') {
  const bench = new SimulatedBench(seed);
  await bench.writeFile('file', contents);
  const file = await bench.run(bench.mount().open(bench.path('file'), 'update'));
  await bench.run(file.sync());
  await bench.run(bench.mount().syncDirectory(bench.directory));
  return { bench, file };
}

async function outcomes(story) {
  const seen = [];
  for (let seed = 1; seed <= 100; seed++) seen.push(await story(seed));
  return seen;
}

describe('the simulated disk', () => {
  async function twoBlocksAfterPowerCut(seed) {
    const { bench, file } = await withFile(seed, 'o'.repeat(1024));
    await bench.run(file.write(0, [Buffer.alloc(1024, 'n')]));
    bench.disk.powerCut();
    const text = (await bench.readFile('file')).toString();
    return [text.slice(0, 512), text.slice(512)].map((block) => block.replace(/(.)\1*/g, '$1')).join(' ');
  }

  it('keeps, tears or loses each unsynced block in a power cut, the same way for the same seed', async () => {
    const seen = await outcomes(twoBlocksAfterPowerCut);
    expect(seen).to.include.members(['n n', 'o o', 'n o', 'o n']);
    expect(seen.filter((blocks) => blocks.includes('no'))).not.to.have.length(0);
    expect(await outcomes(twoBlocksAfterPowerCut)).to.deep.equal(seen);
  });

  it('keeps or loses each unsynced directory change, and never half a rename', async () => {
    const seen = await outcomes(async (seed) => {
      const { bench } = await withFile(seed);
      await bench.writeFile('new', '');
      await bench.run(bench.mount().rename(bench.path('file'), bench.path('moved')));
      bench.disk.powerCut();
      return (await bench.names()).join(' ');
    });
    expect([...new Set(seen)]).to.have.members(['file', 'moved', 'file new', 'moved new']);
  });

  it('lets a sync cover only the writes that had finished before it', async () => {
    const seen = await outcomes(async (seed) => {
      const { bench, file } = await withFile(seed, '--');
      await bench.run(file.write(0, [Buffer.from('a')]));
      const release = bench.disk.holdSyncs();
      const synced = file.sync();
      await bench.run(file.write(1, [Buffer.from('b')]));
      release();
      await bench.run(synced);
      bench.disk.powerCut();
      return (await bench.readFile('file')).toString();
    });
    expect([...new Set(seen)]).to.have.members(['a-', 'ab']);
  });

  it("keeps the page cache through a kill, but ends the process's operations and locks", async () => {
    const { bench, file } = await withFile(1);
    const lock = () => bench.run(bench.mount().tryLock(bench.path('file')));
    await lock();
    await bench.run(file.write(0, [Buffer.from('cached')]));
    let completed = 0;
    void file.write(0, [Buffer.from('before')]).finally(() => completed++);
    bench.disk.kill();
    void file.write(0, [Buffer.from('after')]).finally(() => completed++);
    await bench.settle();
    expect([completed, (await bench.readFile('file')).toString()]).to.deep.equal([0, 'cached']);
    expect(await lock()).not.to.equal(undefined);
  });

  it('shows what a failed sync dropped until the power is cut, even after a good sync', async () => {
    const { bench, file } = await withFile(1, 'old');
    await bench.run(file.write(0, [Buffer.from('new')]));
    bench.disk.failSyncs = true;
    await rejection(bench.run(file.sync()), 'EIO');
    bench.disk.failSyncs = false;
    await bench.run(file.sync());
    expect((await bench.readFile('file')).toString()).to.equal('new');
    bench.disk.powerCut();
    expect((await bench.readFile('file')).toString()).to.equal('old');
  });

  it('writes what fits, and then has no space except to overwrite', async () => {
    const { bench, file } = await withFile(1, 'abc');
    bench.disk.capacityBytes = 5;
    expect(await bench.run(file.write(3, [Buffer.from('defg')]))).to.equal(2);
    await rejection(bench.run(file.write(5, [Buffer.from('fg')])), 'ENOSPC');
    expect(await bench.run(file.write(0, [Buffer.from('AB')]))).to.equal(2);
    expect(bench.disk.files()).to.deep.equal([{ path: bench.path('file'), size: 5 }]);
  });

  it('gives storage a new disk id after a wipe', async () => {
    const bench = new SimulatedBench();
    const { diskId } = await bench.open();
    bench.disk.wipe();
    expect(bench.disk.files()).to.deep.equal([]);
    expect((await bench.open()).diskId).not.to.equal(diskId);
  });
});
