// Appends to the directory that it is given until it is killed, and sends its parent each durable index.
import { realDisk } from '../../lib/runtime/disk.js';
import { openStorage } from '../../lib/storage/open/open-storage.js';
import { appendSome, owner, realClock, seededRandom } from './harness.js';

const { log } = await openStorage(
  { disk: realDisk, clock: realClock, random: seededRandom(2), log: console },
  {
    directory: process.argv[2],
    owner,
    segmentBytes: 4096,
    failed(error) {
      throw error;
    },
  },
);
process.on('disconnect', () => process.exit());
log.onDurable = () => {
  process.send(log.durableIndex);
  appendSome(log, 7);
};
appendSome(log, 1);
