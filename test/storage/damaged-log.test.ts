import { expect } from 'chai';
import { DamagedLog } from '../../lib/storage/log/damaged-log.js';
import { Directory } from '../../lib/storage/directory.js';
import { readManifest } from '../../lib/storage/log/manifest.js';
import { NO_POSITION } from '../../lib/storage/position.js';
import { frameBytes } from '../../lib/storage/log/segment-format.js';
import { appendSome, MemoryBench } from './harness.js';

const SEGMENT = 'log-0000000001';

describe('a log whose last record is damaged', () => {
  it('takes only the record that was there, whichever byte is hit, and its synced length too', async () => {
    const bench = new MemoryBench();
    const storage = await bench.open({ segmentBytes: 8192 });
    const records = appendSome(storage.log, 3);
    await storage.close();
    const directory = new Directory(bench.mount(), bench.directory);
    const [whole, manifest] = [await bench.readFile(SEGMENT), await readManifest(directory)];
    const last = records.at(-1);
    const start = whole.length - frameBytes(last);
    const otherData = Buffer.from(last.data).fill(7);

    for (let offset = start; offset < whole.length; offset++) {
      const bytes = Buffer.from(whole);
      bytes[offset] ^= 1;
      bytes[start + 9] ^= 2;
      await bench.writeFile(SEGMENT, bytes);
      const log = await DamagedLog.read(directory, manifest, NO_POSITION);
      for (const change of [{ term: 9 }, { time: 9 }, { count: 2 }, { data: otherData }])
        expect(log.fill({ ...last, ...change }, 0), `byte ${offset - start}`).to.be.false;
      expect(log.fill(last, 0), `byte ${offset - start}`).to.be.true;
      expect([log.gap, log.unbroken()]).to.eql([undefined, records]);
    }
  });
});
