import { ownerOf } from '../../core/incarnation.js';
import { VACANT, type Voter } from '../voters/configuration.js';

/*
 * In an elastic group with a `data_dir`, the worker that holds the directory's lock is the only voter. These functions
 * apply only under a voter policy, where the id of every disk in memory names the process that owns it.
 */

export const isDirectoryDisk = (disk: string): boolean => disk !== VACANT && !ownerOf(disk);

/** Whether these are the voters of a cluster that lives in a shared directory. */
export const hasDirectoryVoter = (voters: readonly Voter[]): boolean =>
  voters.some(({ disk }) => isDirectoryDisk(disk));

/** Why there is no leader. `path` is undefined at a member that never takes the directory. */
export const describeAbsentHolder = (path: string | undefined, lastHolder?: string): string =>
  (path === undefined
    ? 'The worker that holds the data directory leads, and none answers. If none runs, start one that has data_dir and is no learner.'
    : `Another process holds the lock of ${path}, and does not answer as the leader. It may still be reading the directory, or have logged why it cannot use it.`) +
  ` If it is frozen or hung, kill it, and another worker takes over.${lastHolder === undefined ? '' : ` The last leader was ${lastHolder}.`}`;
