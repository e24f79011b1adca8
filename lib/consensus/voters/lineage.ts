import type { ValueOf } from '../../core/schema.js';
import { comparePositions, NO_POSITION, positionSchema } from '../../storage/position.js';
import type { Position } from '../../storage/types.js';

/**
 * Which cluster a log belongs to. Every cluster forks from a parent: a first founding from nothing, a
 * restore from its backup, and a forced recovery from the cluster that lost its majority.
 */
export const lineageSchema = {
  clusterId: 'string',
  /** Set once the fork has committed. Until then, another fork of the same parent may replace this one. */
  established: 'boolean',
  parentId: 'string',
  /** The last entry inherited from the parent. */
  forkAt: positionSchema,
} as const;

export type Lineage = ValueOf<typeof lineageSchema>;

export const NO_LINEAGE: Lineage = {
  clusterId: '',
  established: false,
  parentId: '',
  forkAt: NO_POSITION,
};

/** The id of the latest established cluster in this lineage, or '' if there is none. */
export const establishedClusterIdOf = ({ clusterId, established, parentId }: Lineage): string =>
  established ? clusterId : parentId;

/**
 * Whether a member whose log ends at `last` can follow, or vote for, a member of `theirs` and lose no committed entry.
 */
export function canFollow(ours: Lineage, last: Position, theirs: Lineage): boolean {
  const root = establishedClusterIdOf(ours);
  if (root === '' || theirs.clusterId === ours.clusterId || theirs.clusterId === root) return true;
  return (
    theirs.parentId === root && comparePositions(ours.established ? last : ours.forkAt, theirs.forkAt) <= 0
  );
}

/** Tells the operator why this member cannot follow `name`. Undefined if the conflict will resolve itself. */
export function describeConflict(name: string, ours: Lineage, theirs: Lineage): string | undefined {
  if (!theirs.established || theirs.clusterId === ours.parentId) return undefined;
  return theirs.parentId === ours.clusterId
    ? `${name} belongs to a cluster that was forced to go on without this member, which has entries that it lacks. To rejoin, empty this member's data directory.`
    : `${name} belongs to cluster ${theirs.clusterId}, and this member to ${ours.clusterId}. The two were founded apart. Choose one, and empty the data directories of the other.`;
}
