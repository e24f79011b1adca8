import type { Disk } from '../../core/disk.js';
import { QuorateError } from '../../core/errors.js';
import { Directory } from '../../storage/directory.js';
import { diskFailure } from '../../storage/errors.js';
import { IDENTITY_FILE } from '../../storage/open/identity.js';
import { MANIFEST_FILE } from '../../storage/log/manifest.js';
import { storageDirectory } from '../../zookeeper/server/member.js';
import { DirectoryScan, type Depth } from './directory-scan.js';
import type { Report } from './report.js';

const MOST_PASSES = 8;

/** `path` is a member's `data_dir`, or a ZooKeeper server's `dataDir`. */
export async function locate(disk: Disk, path: string): Promise<Directory> {
  for (const candidate of [path, storageDirectory({ dataDir: path })]) {
    const names = await disk.list(candidate).catch((error: unknown): string[] => {
      if (['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) return [];
      throw error;
    });
    if (names.includes(IDENTITY_FILE) || names.includes(MANIFEST_FILE)) return new Directory(disk, candidate);
  }
  throw new QuorateError(
    'DATA_DIR_MISMATCH',
    `${path} is not a Quorate data directory. Give one member's data_dir, such as quorate-data/A, or the dataDir of a "quorate zk-server".`,
  );
}

/**
 * A running member can remove or extend a file under the reader, which looks like damage. That never happens
 * twice in one place, so only what two passes in a row find counts. Taking the lock could keep a member from starting.
 */
export async function examine(disk: Disk, path: string, depth: Depth = {}): Promise<Report> {
  try {
    const directory = await locate(disk, path);
    let previous: Report | undefined;
    for (let pass = 0; pass < MOST_PASSES; pass++) {
      const report = await new DirectoryScan(directory, depth).run();
      const damage = report.damage.filter(({ file, offset }) =>
        previous?.damage.some((earlier) => earlier.file === file && earlier.offset === offset),
      );
      if (report.damage.length === 0 || damage.length > 0) return { ...report, damage };
      previous = report;
    }
  } catch (error) {
    throw diskFailure(path, error);
  }
  throw new QuorateError(
    'DATA_DIR_LOCKED',
    `${path} changes faster than it can be read. Stop its member, or try again when that is less busy.`,
  );
}
