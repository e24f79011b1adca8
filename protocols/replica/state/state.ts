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
  /** Of every outcome so far. */
  checksum: number;
  /** The index of the last command from a session. 0 if there has been none. */
  lastCommandIndex: number;
  /** How much of the log's time never passed. */
  correctedMs: number;
  checkpoints: {
    /** The index of the last command to a user's machine, or `fullAt` if that is later. */
    changedAt: number;
    /** The index at which a full checkpoint was last called for. */
    fullAt: number;
    /** The index that the log's last checkpoint speaks of. */
    recordedAt: number;
    /** Taken here, and not yet in the log. */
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
