import { ownerOf } from '../../core/incarnation.js';
import { VACANT, type Voter } from './configuration.js';

/*
 * In an elastic group with a `data_dir`, the worker that holds the directory's lock is the only voter. These functions
 * apply only under a voter policy, where the id of every disk in memory names the process that owns it.
 */

export const isDirectoryDisk = (disk: string): boolean => disk !== VACANT && !ownerOf(disk);

/** Whether these are the voters of a cluster that lives in a shared directory. */
export const hasDirectoryVoter = (voters: readonly Voter[]): boolean =>
  voters.some(({ disk }) => isDirectoryDisk(disk));
