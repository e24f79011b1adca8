import { QuorateError } from '../../core/errors.js';
import type { Position, Storage } from '../../storage/types.js';
import type { ClusterState } from './cluster-state.js';
import type { SenderInfo } from '../io/messages.js';
import { ReplicatedLog } from '../log/replicated-log.js';
import { establishedClusterIdOf } from '../voters/lineage.js';
import { isDirectoryDisk } from '../voters/directory-voter.js';

/* The signs that a shared directory is not the one that the group's state belongs in. */

const SAME_SETTING = 'All workers of a group must run on one host, and have the same data_dir.';

/** What a worker has in memory. */
export interface Memory {
  readonly log: Pick<ReplicatedLog, 'differsAt'>;
  readonly cluster: Pick<ClusterState, 'lineage'>;
  readonly applier: { readonly committed: number };
  /** The latest position that the worker knows to be committed. Later entries may never have reached the disk. */
  readonly knownCommit: Position;
}

/** Undefined if the directory has every commit that the worker knows of. */
export function lackingCommits(memory: Memory, path: string, storage: Storage): QuorateError | undefined {
  const stored = new ReplicatedLog(storage.log, storage.snapshots);
  const { configuration } = stored;
  const clusterId = establishedClusterIdOf(memory.cluster.lineage);
  const lineage = configuration ? [configuration, ...configuration.ancestors] : [];
  if (clusterId !== '' && !lineage.some((one) => one.clusterId === clusterId)) {
    const contents = configuration ? `holds cluster ${configuration.clusterId}` : 'is empty';
    return new QuorateError(
      'DATA_DIR_MISMATCH',
      `${path} ${contents}, but this worker belongs to cluster ${clusterId}. The directory was emptied or replaced, or is not the group's. ${SAME_SETTING}`,
    );
  }
  const { knownCommit } = memory;
  if (stored.contains(knownCommit) && !memory.log.differsAt(memory.applier.committed, stored.termStarts))
    return undefined;
  return new QuorateError(
    'COMMITS_LOST',
    `${path} lacks entries that were committed, up to index ${knownCommit.index}. It must have gone back to an older copy.`,
  );
}

/** For the holder: undefined unless the sender of a message has state that does not come from this directory. */
export function foreignState(
  { configuration, lineage }: Pick<ClusterState, 'configuration' | 'lineage'>,
  own: { readonly path: string; readonly term: number },
  sender: string,
  from: SenderInfo,
): QuorateError | undefined {
  const mismatch = (message: string): QuorateError =>
    new QuorateError('DATA_DIR_MISMATCH', `${message} ${SAME_SETTING}`);
  if (configuration) {
    // Every earlier holder of this directory had a lower term.
    const leadsCopy =
      from.leadsAlone && from.lineage.clusterId === lineage.clusterId && from.term >= own.term;
    return leadsCopy ? mismatch(`${sender} leads this cluster from a copy of ${own.path}.`) : undefined;
  }
  if (['', lineage.clusterId].includes(establishedClusterIdOf(from.lineage))) return undefined;
  return mismatch(
    `${sender} holds a cluster ${isDirectoryDisk(from.disk) ? 'in another directory' : 'in memory'}, which ${own.path} lacks. ` +
      'To keep that state, run "quorate backup", stop all members, and run "quorate restore". To give it up, stop the members that hold it.',
  );
}
