import type { QuorateError } from '../../core/errors.js';
import { limits } from '../../core/limits.js';
import type { Result } from '../../core/machine.js';
import type { Call } from '../../core/services/replication.js';
import { unpooledCopy } from '../../util/compact-bytes.js';
import { SIGNAL_BYTES } from '../../util/waits.js';

/** The command `acquire`, which its caller can withdraw. A listener on a signal would cost several times as much. */
export class AcquireCall implements Call {
  readonly kind = 'command';
  readonly idempotencyKey = undefined;
  /** With the signal that its caller has ready for the grant. */
  readonly cost: number;
  sent = false;
  withdrawn = false;

  constructor(
    readonly machine: string,
    public bytes: Buffer,
    readonly resolve: (result: Result) => void,
    readonly reject: (error: QuorateError) => void,
  ) {
    this.cost = bytes.length + limits.callOverheadBytes + SIGNAL_BYTES.first;
  }

  compact(): void {
    this.bytes = unpooledCopy(this.bytes);
  }
}
