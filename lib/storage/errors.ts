import { messageOf, QuorateError } from '../core/errors.js';

export const dataDamaged = (path: string, cause: string): QuorateError =>
  new QuorateError(
    'DATA_DAMAGED',
    `${path} ${cause}. If a majority of the other members is healthy, move the whole data directory aside and ` +
      `start this member again: it gets the state from them. Otherwise restore the directory from a backup.`,
  );

/** Gives a system error a code and a cure. Our own errors already have both. */
export const diskFailure = (directory: string, error: unknown): QuorateError =>
  error instanceof QuorateError
    ? error
    : new QuorateError(
        'DISK_FAILED',
        `The disk failed in ${directory}: ${messageOf(error)}. Check its free space, permissions and health.`,
        { cause: error },
      );
