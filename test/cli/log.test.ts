import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { examine } from '../../lib/cli/log/examine.js';
import { realDisk } from '../../lib/runtime/disk.js';
import { Directory } from '../../lib/storage/directory.js';
import { readManifest, replaceManifest } from '../../lib/storage/log/manifest.js';
import { MemoryBench, record } from '../storage/harness.js';
import { CLI, sandbox } from '../support/processes.js';
import { fixtureOf, readFolder } from '../upgrades/world.js';

describe('quorate log', () => {
  const { node, directory } = sandbox();
  const log = (...args) => node([CLI, 'log', ...args]).ended;
  let folder;
  let intact;
  beforeEach(async () => {
    cpSync(fixtureOf(1, 'raft'), (folder = directory()), { recursive: true });
    intact = await examine(realDisk, folder, { records: { from: 0, to: Infinity } });
  });

  function flip(file, offset) {
    const bytes = readFileSync(join(folder, file));
    bytes[offset] ^= 1;
    writeFileSync(join(folder, file), bytes);
  }

  it('inspect shows a directory and the records asked for, and changes nothing', async () => {
    rmSync(join(folder, 'quorate.lock'));
    const before = readFolder(folder);
    const { index } = intact.records.at(-1);
    const { code, stdout } = await log('inspect', folder, '--records', `${index}-`);
    expect(code).to.equal(0);
    expect(stdout).to.match(
      /member "A" of cluster "shop"[^]*Format +1[^]*term 1, vote "A"[^]*snapshot-0+1[^]*indexes \d+ to/,
    );
    expect(stdout.match(/^Record +index\w* \d+/gm)).to.have.length(1);
    expect(readFolder(folder)).to.eql(before);
  });

  it("takes a ZooKeeper server's dataDir", async () => {
    const { code, stdout } = await log('inspect', fixtureOf(1, 'zookeeper'), '--json');
    expect([code, JSON.parse(stdout).ballot]).to.eql([0, { acceptedEpoch: 1, currentEpoch: 1 }]);
  });

  it('verify names each damaged file, with the offset, the record and the cure', async () => {
    const { file, offset, index } = intact.records.findLast((each) => each.offset > 0);
    flip(file, offset + 30);
    flip(intact.snapshot.file, intact.snapshot.bytes - 20);
    const { code, stdout } = await log('verify', folder);
    expect(code).to.equal(1);
    expect(stdout).to.match(new RegExp(`${file} fails its checksum at byte ${offset},.*index ${index}\\)`));
    expect(stdout).to.match(
      /snapshot-0+1 fails its checksum at byte \d+[^]*move the whole data directory aside[^]*members force[^]*quorate restore/,
    );
  });

  it('truncate gives up the log from its damage on, but only when told to accept the loss', async () => {
    const { file, offset, index } = intact.records.at(-2);
    flip(file, offset + 30);
    const before = readFolder(folder);
    const asked = await log('truncate', folder);
    expect([asked.code, readFolder(folder)]).to.eql([1, before]);
    expect(asked.stdout).to.match(new RegExp(`from index ${index} on.*--accept-data-loss`));

    expect((await log('truncate', folder, '--accept-data-loss')).code).to.equal(0);
    const { damage, segments } = await examine(realDisk, folder);
    expect([damage, segments.at(-1).lastIndex]).to.eql([[], index - 1]);
    expect(readFolder(folder)[`damaged-${file}`]).to.eql(before[file]);
  });

  it('verify passes a torn tail, and says so', async () => {
    const { file, bytes } = intact.segments.at(-1);
    const whole = readFileSync(join(folder, file)).subarray(0, bytes);
    writeFileSync(join(folder, file), Buffer.concat([whole, Buffer.from('half a frame')]));
    const { code, stdout } = await log('verify', folder, '--json');
    expect([code, JSON.parse(stdout).damage]).to.eql([0, []]);
    expect(JSON.parse(stdout).harmless[0]).to.include({ file, offset: bytes });
  });

  it('finds a gap in the log, and a lost snapshot', async () => {
    const files = new Directory(realDisk, folder);
    const manifest = await readManifest(files);
    const segments = manifest.segments.toSpliced(-2, 1);
    await replaceManifest(files, {
      ...manifest,
      segments,
      base: { term: 1, index: intact.segments[0].firstIndex },
    });
    rmSync(join(folder, intact.snapshot.file));
    const { damage } = await examine(realDisk, folder);
    expect(damage.map(({ problem }) => problem).join()).to.match(
      /has index \d+ where \d+ should be.*lost a snapshot/,
    );
  });

  it('exits with 2 when it cannot look', async () => {
    await new Directory(realDisk, folder).writeChecked('quorate.identity', Buffer.from('{"format":99}'));
    const [newer, empty, mistyped] = await Promise.all([
      log('verify', folder, '--json'),
      log('verify', directory()),
      log('verify'),
    ]);
    expect([newer.code, empty.code, mistyped.code]).to.eql([2, 2, 2]);
    expect(JSON.parse(newer.stdout).error.code).to.equal('FORMAT_TOO_NEW');
    expect(empty.stderr).to.include('is not a Quorate data directory');
  });

  it('does not take a segment that a running member removes under it for damage', async () => {
    const bench = new MemoryBench();
    const storage = await bench.open({ segmentBytes: 50 });
    for (const index of [1, 2, 3]) storage.log.append({ ...record(index), kind: 0 });
    await bench.durable(storage.log);
    const disk = bench.mount();
    let isCut = false;
    async function open(path, mode) {
      if (path.includes('log-') && !isCut) {
        isCut = true;
        storage.log.truncateAfter(1);
        storage.log.append({ ...record(2, { term: 2 }), kind: 0 });
        await bench.durable(storage.log);
      }
      return disk.open(path, mode);
    }
    const { damage, segments } = await examine({ list: (path) => disk.list(path), open }, bench.directory);
    expect([damage, segments.at(-1).lastIndex]).to.eql([[], 2]);
    await bench.closeAll();
  });
});
