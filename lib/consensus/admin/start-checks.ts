import { QuorateError } from '../../core/errors.js';
import type { ClusterState } from '../cluster/cluster-state.js';
import type { CommitMark } from '../log/commit-mark.js';
import { haveSameNames, namesOf } from '../voters/configuration.js';

/* The reasons for which a member refuses to start on a log that it can read. */

/** Throws if a lone voter has lost committed entries. No peer has them, and starting would drop acknowledged writes. */
export function refuseLostEntries(
  { isOnlyVoter }: Pick<ClusterState, 'isOnlyVoter'>,
  commitMark: Pick<CommitMark, 'acknowledgements' | 'isAheadOfLog' | 'known'>,
  member: { readonly isOnlyCopy: boolean; readonly directory: string; readonly lastIndex: number },
): void {
  const isAlone = member.isOnlyCopy || (isOnlyVoter && commitMark.acknowledgements.list.length <= 1);
  if (!isAlone || !commitMark.isAheadOfLog) return;
  throw new QuorateError(
    'DATA_DAMAGED',
    `The log in ${member.directory} ends at index ${member.lastIndex}, but was committed up to ${commitMark.known.index}. ` +
      'There is no other voter to get the rest from. Restore a backup into an empty directory or, to go on without those entries, remove the file "committed".',
  );
}

/**
 * Throws if the `members` option no longer matches the voters. Members that the cluster has never
 * had would wait for ever, or found a second cluster among themselves.
 */
export function refuseEditedMembers({ configuration, founders, lineage, isFounder }: ClusterState): void {
  if (!configuration || configuration.altered || !lineage.established || !isFounder) return;
  if (haveSameNames(namesOf(configuration), founders)) return;
  throw new QuorateError(
    'BAD_OPTION',
    `"members" is ${founders.join(',')}, but the cluster's voters are ${namesOf(configuration).join(',')}. Editing the list does not change the voters: put it back, and call addVoter or removeVoter.`,
  );
}
