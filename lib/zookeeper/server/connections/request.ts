import type { QuorateError } from '../../../core/errors.js';
import { NO_BYTES } from '../../../core/message.js';
import type { Call } from '../../../core/services/replication.js';
import type { Result } from '../../../core/machine.js';
import { Op, Status } from '../../protocol/codes.js';
import type { JuteReader } from '../../protocol/jute.js';
import type { Caller } from '../../state/acl.js';
import { ZOOKEEPER_MACHINE } from '../../state/commands.js';
import { STATUS_OFFSET } from '../../state/machine.js';

const WRITES: ReadonlySet<number> = new Set([
  ...[Op.create, Op.create2, Op.createContainer, Op.createTtl, Op.delete, Op.setData, Op.setAcl],
  ...[Op.multi, Op.reconfig, Op.closeSession],
]);

/** The connection that waits for a request's reply. */
export interface RequestOwner {
  /** One of its requests has come back from the log. */
  advance(): void;
  abort(reason: string): void;
}

/** One request of a client. If it needs the leader, it is also the call to REPLICA. */
export class Request implements Call {
  readonly machine = ZOOKEEPER_MACHINE;
  readonly idempotencyKey = undefined;
  readonly kind: Call['kind'];
  readonly xid: number;
  readonly type: number;
  readonly size: number;
  bytes = NO_BYTES;
  sent = false;
  withdrawn = false;
  /** It waits for the log, or for a quorum. */
  isPending = false;
  /** A write's reply, without the xid. */
  outcome: Buffer | undefined;
  /** Set by a processor that settles it without the tree. */
  status: Status | undefined;
  /** If set, the reply to a write that succeeds waits until this calls `release`. */
  holdReply: ((release: () => void) => void) | undefined;

  constructor(
    private readonly owner: RequestOwner,
    /** As it was when the request came: later authentication does not reach back. */
    readonly caller: Caller,
    readonly body: JuteReader,
    readonly receivedAt: number,
  ) {
    this.size = body.remaining;
    this.xid = body.int();
    this.type = body.int();
    this.kind = WRITES.has(this.type) ? 'command' : 'query';
  }

  get isWrite(): boolean {
    return this.kind === 'command';
  }

  get needsLeader(): boolean {
    return this.status === undefined && (this.isWrite || this.type === Op.sync);
  }

  resolve(result: Result): void {
    if (Buffer.isBuffer(result)) this.outcome = result;
    if (this.holdReply && this.outcome?.readInt32BE(STATUS_OFFSET) === Status.ok)
      this.holdReply(() => this.#release());
    else this.#release();
  }

  reject(error: QuorateError): void {
    this.owner.abort(error.message);
  }

  #release(): void {
    this.isPending = false;
    this.owner.advance();
  }
}

/** After one of these, the server hangs up. */
export const isFatal = (status: number): boolean =>
  status === Status.sessionMoved || status === Status.sessionExpired || status === Status.saslRequired;
