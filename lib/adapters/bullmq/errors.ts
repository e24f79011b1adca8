import { QuorateError } from '../../core/errors.js';
import { Reason } from './machine/refusal.js';

/** What was tried, in the terms of BullMQ's errors. */
export interface Attempt {
  readonly command: string;
  readonly jobId?: string | undefined;
  /** The state that the job has to be in. */
  readonly state?: string;
  readonly parentKey?: string | undefined;
}

/** Applications and BullMQ's own tests match these texts, so every backend must give the same. */
function textOf(reason: Reason, { command, jobId = '', state = 'active', parentKey = '' }: Attempt): string {
  if (reason === Reason.wrongToken) return `Lock mismatch for job ${jobId}. Cmd ${command} from ${state}`;
  const causes = {
    [Reason.noJob]: `Missing key for job ${jobId}`,
    [Reason.noLock]: `Missing lock for job ${jobId}`,
    [Reason.wrongState]: `Job ${jobId} is not in the ${state} state`,
    [Reason.pendingChildren]: `Job ${jobId} has pending dependencies`,
    [Reason.noParent]: `Missing key for parent job ${parentKey}`,
    [Reason.hasOtherParent]: `The parent job ${parentKey} cannot be replaced`,
    [Reason.belongsToScheduler]: `Job ${jobId} belongs to a job scheduler and cannot be removed directly`,
    [Reason.failedChildren]: `Cannot complete job ${jobId} because it has at least one failed child`,
    [Reason.iterationExists]: 'Cannot create job scheduler iteration - job ID already exists',
    [Reason.slotsBusy]:
      'Cannot create job scheduler iteration - current and next time slots already have jobs',
  };
  return `${causes[reason]}. ${command}`;
}

export function refusalError(reason: Reason, attempt: Attempt): Error {
  const error = Object.assign(new Error(textOf(reason, attempt)), { code: reason });
  // BullMQ goes by the name, and then does not retry the job.
  if (reason === Reason.failedChildren) error.name = 'UnrecoverableError';
  return error;
}

export function withQueueCure(error: unknown): unknown {
  if (!(error instanceof QuorateError && error.code === 'STATE_FULL')) return error;
  const cure =
    'Finished jobs count too: remove them with queue.clean(), and set removeOnComplete and removeOnFail.';
  return new QuorateError('STATE_FULL', `${error.message} ${cure}`, { cause: error });
}

export const GIVEN_UP =
  'The cluster did not answer before the worker was closed or paused. Its jobs will be run again.';

/** The code tells BullMQ that the connection has failed, and not the job. */
export const givenUp = (cause?: unknown): Error =>
  Object.assign(new Error(GIVEN_UP, { cause }), { code: 'ECONNREFUSED' });
