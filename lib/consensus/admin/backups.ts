import { randomId, type Random } from '../../core/env.js';
import { QuorateError } from '../../core/errors.js';
import { backupOf, RESTORED_TERM, restoreBackup } from '../../storage/backup.js';
import type { Snapshots, Storage } from '../../storage/types.js';
import type { Applier } from '../log/applier.js';
import { NO_LINEAGE } from '../voters/lineage.js';
import { decodeMeta, encodeMeta } from '../log/records.js';
import { failureOf, REPORT_BUG } from '../../core/system-errors.js';

/** Streams a backup from a snapshot on disk, so that a slow reader does not block applying. */
export function takeBackup(
  random: Random,
  applier: Pick<Applier, 'snapshotNow'>,
  currentSnapshots: () => Snapshots,
  ready: (outcome: AsyncIterable<Buffer> | QuorateError) => void,
): void {
  applier.snapshotNow((cause) => {
    if (cause !== undefined)
      return ready(failureOf('INVARIANT_BROKEN', 'Could not take a snapshot', cause, REPORT_BUG));
    // A worker may have taken over the shared directory meanwhile.
    const snapshots = currentSnapshots();
    if (!snapshots.latest)
      return ready(new QuorateError('BAD_ARGUMENT', 'This member has no state to back up yet.'));
    const { voters: configuration, time } = decodeMeta(snapshots.latest);
    const head = {
      id: randomId(random),
      index: snapshots.latest.position.index,
      time,
      foundedAt: configuration.tokenFloor,
    };
    ready(backupOf(head, snapshots.read()));
  });
}

/**
 * Stores a backup as a cluster that has no voters, and whose id is the backup's. The members then
 * fork a new cluster from that one, so the backup may be restored at one member or at several.
 */
export const seedFrom = (backup: AsyncIterable<Uint8Array>, storage: Storage): Promise<void> =>
  restoreBackup(storage, backup, ({ id, index, time, foundedAt }) => {
    const configuration = {
      ...NO_LINEAGE,
      clusterId: id,
      established: true,
      foundedAt,
      revision: 0,
      bornAt: foundedAt,
      ancestors: [],
      tokenFloor: foundedAt,
      keptUntil: null,
      isChanging: false,
      altered: false,
      voters: [],
    };
    return encodeMeta({ voters: configuration, time, termStarts: [{ term: RESTORED_TERM, index, time: 0 }] });
  });
