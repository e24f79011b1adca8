import type { Connection, ConnectionEvents } from '../../../lib/core/env.js';
import { limits } from '../../../lib/core/limits.js';
import { Queue } from '../../../lib/util/queue.js';
import type { BatchReader } from '../../../lib/wire/batch.js';
import { FrameReader } from '../../../lib/wire/frame.js';
import {
  clientControl,
  decodeProposal,
  decodeRead,
  MAX_UNSEEN_COMMANDS,
  memberControl,
  Tag,
  writeOutcome,
  type CallTag,
  type ClientControl,
  type MemberControl,
} from '../common/client-messages.js';
import { EntryStream, readEntries } from '../common/entry-stream.js';
import { TICK_MS } from '../common/timing.js';
import { parseProposal, type Proposal } from '../state/entries.js';
import type { SessionClient } from '../state/executor.js';
import type { Outcome } from '../state/outcome.js';
import { isClientNonce, type Session, type Sessions } from '../state/sessions.js';
import { ClientReads, type ReadPort } from './client-reads.js';

/** A member hangs up on a client that says nothing for this long. */
export const CLIENT_SILENCE_MS = 60_000;
/** Room for the largest command, with its idempotency key and its header. */
const MAX_FRAME_BYTES = limits.commandBytes + 2 ** 16;

type Attach = Extract<ClientControl, { type: 'attach' }>;

/** What a connection needs of its member. */
export interface ConnectionOwner extends ReadPort {
  readonly cluster: { readonly clusterId: string; readonly keptUntil: number };
  /** The last index that has been applied. */
  readonly applied: number;
  sessions(): Sessions;
  /** False if the link to the leader has no room. */
  propose(proposal: Proposal): boolean;
  keepAlive(nonce: string, sentAt: number): void;
  listen(connection: ClientConnection, machine: string, subject: string, isWanted: boolean): void;
  attached(connection: ClientConnection, nonce: string): void;
  /** Asks for a call of `serve` at the end of the turn. */
  wake(connection: ClientConnection): void;
  ended(connection: ClientConnection, why?: string): void;
}

const costOf = ({ data }: Proposal): number => data.length + limits.itemOverheadBytes;

/**
 * A member's end of one client's connection, which serves one session. The client numbers its own commands, so this
 * keeps nothing that another member could not rebuild from the log.
 */
export class ClientConnection implements ConnectionEvents, SessionClient {
  /** Set once the member has caught up with what the client may have seen elsewhere. */
  nonce: string | undefined;
  isEnded = false;
  /** The memory of the proposals that wait for room on the link to the leader. */
  proposalBytes = 0;
  readonly #frames = new FrameReader(MAX_FRAME_BYTES);
  readonly #output: EntryStream;
  readonly #reads: ClientReads;
  readonly #proposals = new Queue<Proposal>();
  /** The client's `attach`, and whether this member has caught up since. */
  #attach: { readonly request: Attach; isCaughtUp: boolean } | undefined;
  #sessionId: number | undefined;
  /** The last command whose outcome the client has been sent. */
  #answered = 0;
  #renewal: { readonly sentAt: number; readonly index: number } | undefined;
  #silentTicks = 0;
  #owesSignOfLife = false;
  #isPaused = false;
  #isAwake = false;

  constructor(
    private readonly socket: Connection,
    private readonly owner: ConnectionOwner,
  ) {
    this.#output = new EntryStream(socket);
    this.#reads = new ClientReads(owner, this.#output, this.#answer, () => this.#wake());
  }

  get heldBytes(): number {
    return this.#frames.pendingBytes + this.proposalBytes + this.#reads.bytes + this.#output.heldBytes;
  }

  /** Whether it waits for more of the log. */
  get isWaiting(): boolean {
    const isAttaching = this.#attach !== undefined && this.nonce === undefined;
    return isAttaching || this.#renewal !== undefined || this.hasReads;
  }

  get hasReads(): boolean {
    return this.#reads.bytes > 0;
  }

  data(chunk: Buffer): void {
    if (this.isEnded) return;
    this.#silentTicks = 0;
    this.#owesSignOfLife = true;
    this.#wake();
    const problem = this.#frames.push(chunk, (body) => {
      if (!this.isEnded && !readEntries(body, this.#take)) this.end('it sent a malformed message');
    });
    if (problem) this.end(`it sent ${problem}`);
  }

  drain(): void {
    this.#output.drained();
    this.#wake();
  }

  closed(): void {
    this.end();
  }

  /** `why` completes "Dropped a client, because ...". */
  end(why?: string): void {
    if (this.isEnded) return;
    this.#output.flush();
    this.isEnded = true;
    this.socket.close();
    this.owner.ended(this, why);
  }

  tell(control: MemberControl): void {
    if (this.isEnded) return;
    this.#output.add(Tag.control, memberControl.encode(control));
    this.#wake();
  }

  setPaused(isPaused: boolean): void {
    if (isPaused !== this.#isPaused) this.socket.setPaused((this.#isPaused = isPaused));
  }

  tick(): void {
    if (this.#owesSignOfLife || this.#isPaused) this.tell({ type: 'alive' });
    this.#owesSignOfLife = false;
    if (!this.#isPaused && ++this.#silentTicks > CLIENT_SILENCE_MS / TICK_MS) this.end();
  }

  /** Passes on the oldest proposal. False if the link to the leader has no room. */
  proposeNext(): boolean {
    const next = this.#proposals.at(0);
    if (!next) return true;
    if (!this.owner.propose(next)) return false;
    this.#proposals.shift();
    this.proposalBytes -= costOf(next);
    this.#wake();
    return true;
  }

  /** Does whatever has become possible, and sends what has been gathered. */
  serve(): void {
    const { owner } = this;
    this.#isAwake = true;
    if (owner.canRead()) {
      if (this.#attach?.isCaughtUp && this.nonce === undefined) this.#finishAttach(this.#attach.request);
      this.#passRenewal();
    }
    this.#reads.serve(this.#answered);
    this.#isAwake = false;
    if (!this.isEnded) this.#output.flush();
  }

  /** What has been passed on may be lost. */
  leaderChanged(): void {
    this.#proposals.takeAll();
    this.proposalBytes = 0;
    if (this.nonce !== undefined) this.tell({ type: 'resend' });
  }

  onRenewed(sentAt: number, index: number): void {
    if (sentAt > (this.#renewal?.sentAt ?? -Infinity)) this.#renewal = { sentAt, index };
    this.#wake();
  }

  /** The session with the client's nonce has begun or ended, or a snapshot has replaced it. */
  sessionChanged(session: Session | undefined): void {
    if (session && this.#sessionId === undefined)
      this.tell({ type: 'began', session: (this.#sessionId = session.id) });
    if (session && session.id === this.#sessionId) this.#catchUp(session);
    else if (this.#sessionId !== undefined) this.#endSession();
  }

  runReadsBefore(seq: number, until: number): boolean {
    return this.#reads.runBefore(seq, until);
  }

  applied(outcome: Outcome): void {
    this.#answered++;
    this.#answer(Tag.command, outcome);
  }

  readonly #answer = (kind: CallTag, outcome: Outcome): void => {
    if (this.isEnded) return;
    writeOutcome(this.#output, kind, outcome);
    this.#owesSignOfLife = false;
    this.#wake();
  };

  #wake(): void {
    if (this.#isAwake) return;
    this.#isAwake = true;
    this.owner.wake(this);
  }

  readonly #take = (entry: BatchReader): boolean => {
    if (entry.tag === Tag.control)
      return this.#onControl(clientControl.decode(entry.batch, entry.start, entry.end));
    if (this.nonce === undefined) return false;
    if (entry.tag === Tag.command) return this.#onProposal(decodeProposal(entry.view()));
    const read = entry.tag === Tag.read || entry.tag === Tag.localRead ? decodeRead(entry) : undefined;
    if (read) this.#reads.add(read, entry.tag === Tag.localRead, this.#answered);
    return read !== undefined;
  };

  #onControl(control: ClientControl | undefined): boolean {
    switch (control?.type) {
      case 'attach': {
        if (this.#attach || !isClientNonce(control.nonce)) return false;
        const attach = (this.#attach = { request: control, isCaughtUp: false as boolean });
        this.owner.catchUp(() => {
          attach.isCaughtUp = true;
          this.#wake();
        });
        return true;
      }
      case 'keepalive':
        if (this.nonce !== undefined) this.owner.keepAlive(this.nonce, control.sentAt);
        return true;
      case 'listen':
        this.owner.listen(this, control.machine, control.subject, control.isWanted);
        return true;
      case undefined:
        return false;
    }
  }

  /** A client may propose only for its own session. */
  #onProposal(proposal: Proposal | undefined): boolean {
    const header = proposal && parseProposal(proposal)?.header;
    const isAllowed =
      header?.type === 'register'
        ? header.settings.nonce === this.nonce
        : header?.type === 'commands'
          ? header.session === this.#sessionId && header.firstSeq - header.seen <= MAX_UNSEEN_COMMANDS
          : (header?.type === 'end' || header?.type === 'seen') && header.session === this.#sessionId;
    if (!proposal || !isAllowed) return false;
    this.#proposals.push(proposal);
    this.proposalBytes += costOf(proposal);
    return true;
  }

  /** This member has caught up, so a session that it lacks has ended. */
  #finishAttach({ nonce, clusterId, session: id, settled }: Attach): void {
    const { owner } = this;
    const session = owner.sessions().withNonce(nonce);
    // A recovery may have given up entries that the client has seen, such as the grant of a lock.
    const isKept =
      session?.id === id && clusterId === owner.cluster.clusterId && session.outcomes.last >= settled;
    if (id !== 0 && !isKept) return this.#endSession();
    this.nonce = nonce;
    this.#sessionId = id || undefined;
    this.#answered = settled;
    owner.attached(this, nonce);
    this.sessionChanged(session);
    this.tell({ type: 'attached', ...owner.cluster });
  }

  /** Sends the outcomes of the commands that were applied while the client was away, or that a snapshot covers. */
  #catchUp({ outcomes }: Session): void {
    this.#reads.refuseBefore(outcomes.last);
    while (this.#answered < outcomes.last) {
      const outcome = outcomes.at(this.#answered + 1);
      // The client has seen it at another member, and so has left this one.
      if (outcome === undefined) return this.end();
      this.applied(outcome);
    }
  }

  #endSession(): void {
    this.tell({ type: 'ended' });
    this.end();
  }

  /** As at a member, a renewal counts once the log up to its index has left the session open. */
  #passRenewal(): void {
    const renewal = this.#renewal;
    if (!renewal || renewal.index > this.owner.applied) return;
    this.#renewal = undefined;
    if (this.#sessionId !== undefined) this.tell({ type: 'renewed', sentAt: renewal.sentAt });
  }
}
