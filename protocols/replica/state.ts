import type { MachineFactories } from '../../lib/core/replication.js';
import { Declarations } from './declarations.js';
import { KeyedOutcomes } from './keyed-outcomes.js';
import { Machines } from './machines.js';
import { Sessions } from './sessions.js';

/** All that is replicated, and so all that a snapshot holds. */
export interface State {
  readonly sessions: Sessions;
  readonly machines: Machines;
  readonly declarations: Declarations;
  readonly keyed: KeyedOutcomes;
  /** Of every outcome so far. */
  checksum: number;
}

export const emptyState = (factories: MachineFactories): State => ({
  sessions: new Sessions(),
  machines: new Machines(factories),
  declarations: new Declarations(),
  keyed: new KeyedOutcomes(),
  checksum: 0,
});
