import type { MachineFactories } from '../../../lib/core/machine.js';
import type { Checkpoint } from './checkpoint.js';
import { Declarations } from './declarations.js';
import { IdempotencyKeys } from './idempotency-keys.js';
import { Machines } from './machines.js';
import { MemberLimits } from './member-limits.js';
import { Sessions } from './sessions.js';

/** All that is replicated, and so all that a snapshot holds. */
export interface State {
  readonly sessions: Sessions;
  readonly machines: Machines;
  readonly declarations: Declarations;
  readonly limits: MemberLimits;
  keyed: IdempotencyKeys;
  /** The checksum of every outcome so far. */
  checksum: number;
  /** The index of the last command from a session. 0 if there has been none. */
  lastCommandIndex: number;
  /** The sum of the clock corrections, by which the log's time has jumped although no time passed. */
  correctedMs: number;
  checkpoints: {
    /** The index of the last command to a user's machine, or `fullAt` if that is later. */
    changedAt: number;
    /** The index at which a full checkpoint was last called for. */
    fullAt: number;
    /** The index that the log's last checkpoint covers. */
    recordedAt: number;
    /** The checkpoint that this replica has taken, and the log does not have yet. */
    pending: Checkpoint | null;
  };
}

export const emptyState = (factories: MachineFactories): State => ({
  sessions: new Sessions(),
  machines: new Machines(factories),
  declarations: new Declarations(),
  limits: new MemberLimits(),
  keyed: new IdempotencyKeys(),
  checksum: 0,
  lastCommandIndex: 0,
  correctedMs: 0,
  checkpoints: { changedAt: 0, fullAt: 0, recordedAt: 0, pending: null },
});
