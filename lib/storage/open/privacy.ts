import type { Env } from '../../core/env.js';
import { LOCK_FILE, tempNameOf, setAsideName, type Directory } from '../directory.js';
import { IDENTITY_FILE } from './identity.js';
import { MANIFEST_FILE } from '../log/manifest.js';
import { HARD_STATE_FILE, COMMIT_MARK_FILE, STOP_MARK_FILE } from '../record-file.js';
import { segmentFiles } from '../log/segments.js';
import { tempSnapshotFiles, snapshotFiles } from '../snapshots/snapshots.js';

const FIXED_NAMES = [
  LOCK_FILE,
  IDENTITY_FILE,
  MANIFEST_FILE,
  HARD_STATE_FILE,
  COMMIT_MARK_FILE,
  STOP_MARK_FILE,
];

const isOurs = (name: string): boolean =>
  name.startsWith(setAsideName('')) ||
  FIXED_NAMES.some((fixed) => name === fixed || name === tempNameOf(fixed)) ||
  [segmentFiles, snapshotFiles, tempSnapshotFiles].some((files) => files.numbersIn([name]).length > 0);

/**
 * Removes other users' access to a directory that was made or copied with looser modes. Call it only once the directory
 * is known to be this member's.
 */
export async function keepPrivate(
  { disk, log }: Pick<Env, 'disk' | 'log'>,
  directory: Directory,
): Promise<void> {
  if (!disk.makePrivate) return;
  const names = (await directory.list()).filter((name) => name !== 'lost+found');
  const exposed: string[] = [];
  for (const name of names.filter(isOurs)) {
    if (!(await disk.makePrivate(directory.pathOf(name)))) exposed.push(name);
  }
  // Leave the directory's own mode alone if it holds other files, such as a home's dot files. Other users may need
  // those.
  const isClosed = await (names.every(isOurs)
    ? disk.makePrivate(directory.path)
    : disk.isPrivate?.(directory.path));
  if (isClosed) return;
  const access = exposed.length > 0 ? `have access to ${exposed.join(', ')} in` : 'have access to';
  log.warn(
    { directory: directory.path },
    `Other users ${access} the data directory, which is shared or not this user's to change. ` +
      'Run "chmod 700" on it, or set data_dir to a new directory inside it before the first start.',
  );
}
