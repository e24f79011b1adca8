import { dirname, join } from 'node:path';
import type { Disk } from '../../../core/disk.js';
import { QuorateError } from '../../../core/errors.js';
import { IDENTITY_FILE } from '../../../storage/open/identity.js';
import type { Settings } from '../../config/settings.js';
import { storageDirectory } from '../member.js';
import { fileFailure } from '../../../core/system-errors.js';

/** With this file an operator says that an empty tree is expected, once. */
const MARKER = 'initialize';
/** Where Apache ZooKeeper keeps its files, under `dataDir` and `dataLogDir`. */
const APACHE_FOLDER = 'version-2';

/** Undefined if the folder is not there. */
const filesIn = (disk: Disk, folder: string): Promise<string[] | undefined> =>
  disk.list(folder).catch((error: unknown) => {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  });

/** Starting empty beside them would look as if the data had been lost. */
export async function refuseApacheFiles({ dataDir, dataLogDir }: Settings, disk: Disk): Promise<void> {
  for (const directory of [dataDir, dataLogDir ?? dataDir]) {
    const folder = join(directory, APACHE_FOLDER);
    const files = await filesIn(disk, folder);
    if (!files?.some((file) => /^(log|snapshot)\./.test(file))) continue;
    throw new QuorateError(
      'DATA_DIR_MISMATCH',
      `${folder} holds Apache ZooKeeper's data, which this server cannot read. Nothing was changed. Start this server with a new, empty dataDir, ` +
        'and bring the tree across from a running ZooKeeper with "quorate zk copy SOURCE TARGET".',
    );
  }
}

/** ZooKeeper's guide puts the marker beside `myid`, and its server looks for it in `dataLogDir`. */
export async function findMarkers(
  { dataDir, dataLogDir = dataDir }: Settings,
  disk: Disk,
): Promise<string[]> {
  const markers: string[] = [];
  for (const folder of new Set([dataDir, dataLogDir]))
    if ((await filesIn(disk, folder))?.includes(MARKER)) markers.push(join(folder, MARKER));
  return markers;
}

export async function removeMarkers(markers: readonly string[], disk: Disk): Promise<void> {
  for (const marker of markers) {
    try {
      await disk.remove(marker);
      await disk.syncDirectory(dirname(marker));
    } catch (cause) {
      throw fileFailure(`Cannot remove ${marker}, which would let a later start begin an empty tree`, cause);
    }
  }
}

/** Refuses a start that would create what the settings say must be there. It changes nothing. */
export async function checkAutocreate(settings: Settings, disk: Disk): Promise<void> {
  const { dataDir, ensemble, autocreateDataDir, autocreateDatabase } = settings;
  if (!autocreateDataDir && !(await filesIn(disk, dataDir))) {
    throw new QuorateError(
      'DATA_DIR_MISMATCH',
      `${dataDir} does not exist, and datadir.autocreate is false. Correct dataDir or mount its volume. For a new server, create the directory.`,
    );
  }
  if (autocreateDatabase || ensemble) return;
  if ((await filesIn(disk, storageDirectory(settings)))?.includes(IDENTITY_FILE)) return;
  throw new QuorateError(
    'DATA_DIR_MISMATCH',
    `${dataDir} holds no data, and db.autocreate is false. Correct dataDir, mount its volume, or restore a backup. To begin an empty tree, create the file ${join(dataDir, MARKER)}.`,
  );
}
