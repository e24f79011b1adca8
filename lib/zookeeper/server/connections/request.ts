import type { Call } from '../../../core/services/replication.js';
import { Op, Status } from '../../protocol/codes.js';
import { intAt, type JuteReader } from '../../protocol/jute.js';
import type { Caller } from '../../state/acl.js';
import { STATUS_OFFSET } from '../../state/machine.js';
import type { Write } from '../commands/write-batch.js';

const WRITES: ReadonlySet<number> = new Set([
  ...[Op.create, Op.create2, Op.createContainer, Op.createTtl, Op.delete, Op.setData, Op.setAcl],
  ...[Op.multi, Op.reconfig, Op.closeSession],
]);

/** One request of a client. */
export class Request implements Write {
  readonly start: number;
  readonly xid: number;
  readonly type: number;
  readonly isWrite: boolean;
  /** It waits for the log, or for a quorum. */
  isPending = false;
  /** The query by which a `sync` waits. */
  query: Call | undefined;
  appendix: Buffer | undefined;
  /** A write's reply, without the xid. */
  outcome: JuteReader | undefined;
  /** Set by a processor that settles it without the tree, or by its outcome. */
  status: Status | undefined;
  /** If set, a write that succeeds stays pending, and this is called to end that in time. */
  holdReply: (() => void) | undefined;

  constructor(
    /** As it was when the request came: later authentication does not reach back. */
    readonly caller: Caller,
    readonly body: JuteReader,
    readonly receivedAt: number,
  ) {
    this.start = body.position;
    this.xid = body.int();
    this.type = body.int();
    this.isWrite = WRITES.has(this.type);
  }

  get size(): number {
    return this.body.end - this.start;
  }

  get source(): Buffer {
    return this.body.source;
  }

  get end(): number {
    return this.body.position;
  }

  get hasTrailingBytes(): boolean {
    return this.body.remaining > 0;
  }

  get needsLeader(): boolean {
    return this.status === undefined && (this.isWrite || this.type === Op.sync);
  }

  settle(reply: JuteReader): void {
    this.outcome = reply;
    this.status = intAt(reply.source, reply.position + STATUS_OFFSET) as Status;
    if (this.holdReply && this.status === Status.ok) this.holdReply();
    else this.isPending = false;
  }
}

/** After one of these, the server hangs up. */
export const isFatal = (status: number): boolean =>
  status === Status.sessionMoved || status === Status.sessionExpired || status === Status.saslRequired;
