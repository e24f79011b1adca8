import type { VoterPolicy } from '../../lib/core/services/consensus.js';

/**
 * The policy of a worker that has a `data_dir`. The holder of the directory is the only voter, and its successor takes
 * the seat by itself, so nothing is ever asked of the leader.
 */
export const directoryPolicy = (usual: Pick<VoterPolicy, 'newDiskId' | 'whyUnfounded'>): VoterPolicy => ({
  recovers: false,
  newDiskId: () => usual.newDiskId(),
  isDead: () => false,
  changes: () => [],
  present: () => [],
  hasRoomAmong: () => false,
  whyUnfounded: () => usual.whyUnfounded(),
});
