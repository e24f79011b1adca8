import { readFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { expect } from 'chai';
import fc from 'fast-check';
import { examine } from '../../lib/cli/log/examine.js';
import { contentLines, findingLines } from '../../lib/cli/log/text.js';
import { seedFrom } from '../../lib/consensus/index.js';
import { Directory } from '../../lib/storage/directory.js';
import { FORMAT } from '../../lib/storage/open/identity.js';
import { FRAME_PREFIX_BYTES, FrameReader, sealFrame } from '../../lib/wire/frame.js';
import { MemoryBench, recordsOf } from '../storage/harness.js';
import { fixtureOf, putFiles, readFolder } from '../upgrades/world.js';
import { segmentSpoilers, snapshotSpoilers } from './spoilers.js';
import { changes, editOne, orRefusal, survives } from './support.js';

const owner = { protocol: 'RAFT', cluster: 'shop', member: 'A' };
const FILES = readFolder(fixtureOf(FORMAT, 'raft'));
const BACKUP = readFileSync(fixtureOf(FORMAT, 'backup'));
const REFUSALS = ['DATA_DAMAGED', 'DATA_DIR_MISMATCH', 'FORMAT_TOO_NEW'];
const named = (pattern) => fc.constantFrom(...Object.keys(FILES).filter((name) => pattern.test(name)));

function expectSound({ log, snapshots }) {
  const positions = [log.base, log.last, snapshots.latest?.position ?? log.base, ...recordsOf(log)];
  for (const { term, index } of positions)
    expect(
      [term, index].every((number) => Number.isSafeInteger(number) && number >= 0),
      `${term}, ${index}`,
    ).to.be.true;
}

/** Spoils a copy of the fixture. It must open soundly or be refused, and `quorate log verify` must foresee a refusal. */
async function opensOrRefuses(spoil) {
  const bench = new MemoryBench();
  await putFiles(bench.mount(), bench.directory, FILES);
  await spoil(bench.mount(), new Directory(bench.mount(), bench.directory));
  const depth = { chunks: true, records: { from: 0, to: Infinity } };
  const report = await orRefusal(['FORMAT_TOO_NEW'], () => examine(bench.mount(), bench.directory, depth));
  if (report) expect([...contentLines(report), ...findingLines(report)].join()).not.to.include('undefined');
  const storage = await orRefusal(REFUSALS, async () => {
    const opened = await bench.open({ owner: report?.owner ?? owner });
    await bench.readChunks(opened.snapshots.read());
    return opened;
  });
  if (storage) expectSound(storage);
  else if (report) expect(report.damage).not.to.be.empty;
  await bench.closeAll();
}

describe('bad input on the disk', () => {
  it('any file, with no checksum repaired', () =>
    survives(
      fc.tuple(named(/./), changes),
      ([name, edit]) =>
        opensOrRefuses((disk, { path }) => putFiles(disk, path, { [name]: edit(FILES[name]) })),
      5,
    ));

  it('the identity, ballot, manifest and commit mark, behind their checksums', () =>
    survives(
      fc.tuple(named(/identity|ballot|manifest|committed/), changes),
      ([name, edit]) =>
        opensOrRefuses((_, directory) =>
          directory.writeChecked(name, edit(FILES[name].subarray(FILES[name].indexOf('\n') + 1))),
        ),
      3,
    ));

  it('log segments, behind their checksums', () => survives(segmentSpoilers, opensOrRefuses, 3));

  it('snapshots, behind their checksums', () => survives(snapshotSpoilers, opensOrRefuses, 5));

  it('backups, as they are and behind their checksums', () => {
    const line = BACKUP.subarray(0, BACKUP.indexOf('\n') + 1);
    const bodies = [];
    new FrameReader(Infinity).push(BACKUP.subarray(line.length), (body) => bodies.push(body));
    const framed = (body) => sealFrame(Buffer.concat([Buffer.alloc(FRAME_PREFIX_BYTES), body]))[0];
    const backups = fc.oneof(
      changes.map((edit) => edit(BACKUP)),
      fc
        .tuple(fc.oneof(fc.constant(0), fc.nat()), changes)
        .map(([place, edit]) => Buffer.concat([line, ...editOne(bodies, place, edit).map(framed)])),
    );
    return survives(
      backups,
      async (backup) => {
        const bench = new MemoryBench();
        const storage = await bench.open();
        const isRestored = await orRefusal(['BAD_BACKUP', 'FORMAT_TOO_NEW'], () =>
          seedFrom(Readable.from([backup]), storage).then(() => true),
        );
        if (isRestored) expectSound(await bench.reopen(storage));
        else expect(await bench.names('snapshot')).to.eql([]);
        await bench.closeAll();
      },
      2,
    );
  });
});
