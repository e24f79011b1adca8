import fc from 'fast-check';
import { checksum } from '../../lib/util/checksum.js';
import { readManifest } from '../../lib/storage/log/manifest.js';
import { segmentFiles } from '../../lib/storage/log/segments.js';
import { endingAt, FRAME_HEADER_BYTES, frameHeader } from '../../lib/storage/snapshots/snapshot-format.js';
import { snapshotFiles } from '../../lib/storage/snapshots/snapshots.js';
import { putFiles } from '../upgrades/world.js';
import { changes, editOne, edits } from './support.js';

/* Each edits one file of a data directory, and repairs the checksums so that the code behind them is reached. */

const spoiler = (inputs, spoil) =>
  inputs.map((input) =>
    Object.assign((...where) => spoil(input, ...where), { [fc.toStringMethod]: () => fc.stringify(input) }),
  );

export const segmentSpoilers = spoiler(
  fc.tuple(fc.nat(), edits()),
  async ([place, edit], disk, directory) => {
    const { segments } = await readManifest(directory);
    const { number, salt } = segments[place % segments.length];
    const file = edit(await directory.readAll(segmentFiles.name(number)));
    // The layout of a frame is in docs/internals/storage.md.
    for (let at = 0, end; at + 45 <= file.length; at = end) {
      end = at + 45 + file.readUInt32LE(at + 12);
      file.writeUInt32LE(at, at + 4);
      file.writeUInt32LE(checksum(file.subarray(at + 4, end), salt), at);
    }
    await putFiles(disk, directory.path, { [segmentFiles.name(number)]: file });
  },
);

export const snapshotSpoilers = spoiler(
  fc.tuple(fc.nat(), changes),
  async ([place, edit], disk, directory) => {
    const name = snapshotFiles.name(snapshotFiles.numbersIn(await directory.list()).at(-1));
    const old = await directory.readAll(name);
    const bodies = [];
    for (let at = 0; at < old.length; at += FRAME_HEADER_BYTES + bodies.at(-1).length)
      bodies.push(old.subarray(at + FRAME_HEADER_BYTES).subarray(0, old.readUInt32LE(at + 4)));
    const append = (file, body) => Buffer.concat([file, frameHeader(file.length, body), body]);
    const file = editOne(bodies.slice(0, -1), place, edit).reduce(append, Buffer.alloc(0));
    await putFiles(disk, directory.path, { [name]: append(file, endingAt(file.length)) });
  },
);
