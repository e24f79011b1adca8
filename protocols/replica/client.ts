import { randomId } from '../../lib/core/env.js';
import { invariant, QuorateError } from '../../lib/core/errors.js';
import type { StackBase } from '../../lib/core/layer.js';
import { limits } from '../../lib/core/limits.js';
import { Queue } from '../../lib/core/queue.js';
import type { Call } from '../../lib/core/replication.js';
import { roundTripTicks } from '../../lib/core/round-trip.js';
import { Commands, costOf } from './commands.js';
import type { Declared } from './declarations.js';
import { proposalOf, type Proposal } from './entries.js';
import type { Observer } from './executor.js';
import { HeldResults } from './held-results.js';
import type { LeaderRoute } from './leader-route.js';
import { Lease } from './lease.js';
import { Reads } from './reads.js';
import { isRefusal, type Outcome, type Session } from './sessions.js';
import { TICK_MS } from './session-keeper.js';
import type { State } from './state.js';

/** Every loss that we know of causes a resend at once. This is for any other, and doubles while it fails. */
const RESEND_TICKS = { first: 4, most: 64 };

function settle(call: Call, outcome: Outcome): void {
  if (isRefusal(outcome)) call.reject(new QuorateError(outcome.code, outcome.message));
  else call.resolve(outcome);
}

/** Left free in a batch for its head, so that it travels as one message. */
const HEAD_ROOM_BYTES = 128;

export interface SessionOptions {
  readonly session_timeout: number;
  readonly idempotency_retention: number;
}

/** What the client needs of the member that it lives in. */
export interface LocalMember {
  readonly declared: Declared;
  query(machine: string, query: Buffer): Outcome;
  leaseChanged(): void;
  /** Until a majority has said which machines it has, a first command might stop that majority. */
  isMajorityDeclared(): boolean;
  /** False while that machine's state here may come from a wrong replay. */
  isVerified(machine: string): boolean;
  isUsers(machine: string): boolean;
}

/** Sees this channel's calls through, in the order issued, whatever becomes of the leader. */
export class Client implements Observer {
  /** Calls that have not left this member. They get a number only while a leader is known. */
  readonly #waiting = new Queue<Call>();
  #waitingBytes = 0;
  #commands: Commands | undefined;
  readonly #reads = new Reads();
  readonly #held = new HeldResults(settle);
  /** Local reads that wait for a replay to be verified. */
  #localReads: Call[] = [];
  hasJoined = false;
  #nonce: string;
  /** The present leader has not been sent our registration, or our farewell. */
  #owesSessionEntry = true;
  /** Set once the channel is closing, with the last thing that it has to say. */
  #retired: { readonly farewell: Proposal | undefined } | undefined;
  /** Set while this member's cluster serves no more. */
  #stoppedBy: QuorateError | undefined;
  #applied = 0;
  /** As of the last tick. */
  #suspendedMs = 0;
  #stalledTicks = 0;
  #resendTicks = RESEND_TICKS.first;
  readonly pumpSoon: () => void;
  readonly lease: Lease;

  constructor(
    private readonly stack: StackBase,
    private readonly leader: LeaderRoute,
    private readonly options: SessionOptions,
    private readonly member: LocalMember,
  ) {
    this.lease = new Lease(stack.env.clock, options.session_timeout);
    this.#nonce = randomId(stack.env.random);
    this.pumpSoon = stack.oncePerTurn(() => this.#pump());
  }

  get sessionId(): number | undefined {
    return this.#commands?.session;
  }

  get isIdle(): boolean {
    return (
      this.#waiting.length + this.#reads.length + this.#held.length + (this.#commands?.calls.length ?? 0) ===
      0
    );
  }

  call(call: Call, givesBack = false): void {
    if (this.#stoppedBy) throw this.#stoppedBy;
    if (call.bytes.length > limits.commandBytes) {
      const cure = `The limit is ${limits.commandBytes}: split it.`;
      throw new QuorateError('TOO_LARGE', `The ${call.kind} has ${call.bytes.length} bytes. ${cure}`);
    }
    if (!givesBack && this.#waitingBytes + costOf(call) > limits.waitingBytes) {
      const cure = 'Have fewer calls in flight, or bring a majority back.';
      throw new QuorateError(
        'OVERLOADED',
        `${this.#waiting.length} calls already wait for the leader. ${cure}`,
      );
    }
    this.#enqueue(call);
    this.pumpSoon();
  }

  readLocally(read: Call): void {
    if (this.member.isVerified(read.machine)) settle(read, this.member.query(read.machine, read.bytes));
    else this.#localReads.push(read);
  }

  /** The leader may not have what we sent. */
  resend(): void {
    this.#owesSessionEntry = true;
    this.#commands?.offerAgain();
    this.#reads.askAgain();
    this.#stalledTicks = 0;
    this.keepAlive();
    this.pumpSoon();
  }

  keepAlive(): void {
    this.leader.keepAlive(this.#nonce, this.lease.now());
  }

  onRenewed(nonce: string, sentAt: number, index: number): void {
    if (nonce === this.#nonce) this.lease.offer(sentAt, index);
    this.#extendLease();
  }

  onReadIndex(question: number, index: number): void {
    this.#reads.onAnswer(question, index);
    this.#runReadyReads();
  }

  reached(index: number, { checkpoints }: State): void {
    this.#applied = index;
    this.#held.reached(checkpoints);
    this.#extendLease();
    this.#retryLocalReads();
    this.#runReadyReads();
  }

  beforeOwn(seq: number): void {
    for (let read; (read = this.#reads.takeBefore(seq));) this.#run(read);
  }

  applied(outcome: Outcome): void {
    this.#end((this.#commands as Commands).settleNext(outcome), outcome);
    this.#progressed();
  }

  sessionsChanged({ sessions }: State): void {
    const session = sessions.withNonce(this.#nonce);
    // A late copy of our registration can open another session with our nonce, after ours has ended.
    if (session && this.#commands?.session === session.id) this.#catchUp(session, this.#commands);
    else if (this.#commands) this.#sessionEnded(this.#commands);
    else if (session) this.#sessionBegan(session);
    else return;
    this.pumpSoon();
  }

  tick(): void {
    this.#noticeSuspend();
    this.#dropWithdrawn();
    this.#retryLocalReads();
    this.#held.tick();
    if (this.isIdle && this.#commands) return this.#progressed();
    if (++this.#stalledTicks < this.#resendTicks + 3 * roundTripTicks(this.stack, TICK_MS)) return;
    this.#resendTicks = Math.min(2 * this.#resendTicks, RESEND_TICKS.most);
    this.resend();
  }

  /** The channel is closing: no call goes to the leader any more, and no new session is opened. */
  retire(farewell: Proposal | undefined): void {
    this.#retired = { farewell };
    this.resend();
  }

  stop(error: QuorateError): void {
    this.reset();
    this.#stoppedBy = error;
    this.#waitingBytes = 0;
    for (const call of this.abandon()) call.reject(error);
  }

  /** The log has been discarded. */
  reset(): void {
    this.#stoppedBy = undefined;
    this.#held.release();
    if (this.#commands) this.#sessionEnded(this.#commands);
    this.#reads.logReplaced();
    this.#applied = 0;
  }

  abandon(): Call[] {
    this.#held.release();
    const reads = [...this.#reads.takeAll(), ...this.#localReads.splice(0)];
    return [...(this.#commands?.calls.takeAll() ?? []), ...reads, ...this.#waiting.takeAll()];
  }

  #end(call: Call, outcome: Outcome): void {
    if (this.member.isUsers(call.machine)) this.#held.add(call, outcome);
    else settle(call, outcome);
  }

  #retryLocalReads(): void {
    if (this.#localReads.length > 0) for (const read of this.#localReads.splice(0)) this.readLocally(read);
  }

  #enqueue(call: Call): void {
    this.#waiting.push(call);
    this.#waitingBytes += costOf(call);
  }

  /** A suspend shortens the lease, and the timers of its holders have stood still. */
  #noticeSuspend(): void {
    const { suspendedMs } = this.lease;
    if (suspendedMs === this.#suspendedMs) return;
    this.#suspendedMs = suspendedMs;
    this.keepAlive();
    this.member.leaseChanged();
  }

  #dropWithdrawn(): void {
    this.#localReads = this.#localReads.filter((read) => !read.withdrawn);
    this.#waitingBytes = 0;
    for (const call of this.#waiting.takeAll()) if (!call.withdrawn) this.#enqueue(call);
  }

  #progressed(): void {
    this.#stalledTicks = 0;
    this.#resendTicks = RESEND_TICKS.first;
    if (this.#waiting.length > 0) this.pumpSoon();
  }

  #pump(): void {
    const { leader } = this;
    const commands = this.#commands;
    if (!leader.isReachable) return;
    const entry = this.#retired ? this.#retired.farewell : commands ? undefined : this.#registration();
    if (entry && this.#owesSessionEntry) this.#owesSessionEntry = !leader.propose(entry);
    if (this.#retired) return;

    for (let call; (call = this.#waiting.at(0)) && this.#dispatch(call); this.#waiting.shift()) {
      this.#waitingBytes -= costOf(call);
    }
    commands?.seal();
    commands?.offer((proposal) => leader.propose(proposal));
    const question = leader.hasRoom ? this.#reads.nextQuestion() : undefined;
    if (question) leader.askReadIndex(question);
  }

  #registration(): Proposal {
    const { session_timeout: timeoutMs, idempotency_retention: retentionMs } = this.options;
    const terms = { nonce: this.#nonce, member: this.stack.name, timeoutMs, retentionMs };
    return proposalOf({ type: 'register', terms, machines: this.member.declared });
  }

  #sessionBegan({ id }: Session): void {
    this.hasJoined = true;
    this.#commands = new Commands(id, this.stack.service('fragmentation').fragmentBytes - HEAD_ROOM_BYTES);
    this.keepAlive();
  }

  #extendLease(): void {
    if (this.#commands && this.lease.accept(this.#applied)) this.member.leaseChanged();
  }

  /** False if the call, and so all behind it, must go on waiting. */
  #dispatch(call: Call): boolean {
    const commands = this.#commands;
    if (call.withdrawn) return true;
    if (this.hasJoined ? !this.member.isVerified(call.machine) : this.member.isUsers(call.machine))
      return false;
    if (call.kind === 'query' && this.#reads.hasRoom) this.#reads.add(call, commands?.numbered ?? 0);
    else if (call.kind === 'command' && commands?.hasRoom && this.member.isMajorityDeclared())
      commands.add(call);
    else return false;
    return true;
  }

  #runReadyReads(): void {
    for (let read; (read = this.#reads.takeReady(this.#applied, this.#commands?.settled ?? 0));)
      this.#run(read);
  }

  #run(read: Call): void {
    if (!read.withdrawn) this.#end(read, this.member.query(read.machine, read.bytes));
    this.#progressed();
  }

  /** A snapshot has taken this replica past commands of ours, whose outcomes it carries. */
  #catchUp(session: Session, commands: Commands): void {
    this.#refuseReadsBefore(session.last);
    while (commands.settled < session.last) {
      const outcome = session.outcomeOf(commands.settled + 1);
      invariant(outcome !== undefined, 'The snapshot lacks an outcome that we have not seen.');
      this.applied(outcome);
    }
  }

  #refuseReadsBefore(seq: number): void {
    const message =
      'This member may have caught up past a write that was issued after this read. Read again.';
    for (let read; (read = this.#reads.takeBefore(seq));)
      read.reject(new QuorateError('READ_OVERTAKEN', message));
  }

  /** Numbered commands never move to a new session: some may have been applied in the old one. */
  #sessionEnded({ calls, numbered }: Commands): void {
    const message =
      "This member's session ended: it was out of the leader's reach for session_timeout, or the group was reset. " +
      'The command took effect once or not at all: read the state to learn which.';
    for (const call of calls) call.reject(new QuorateError('OUTCOME_UNKNOWN', message));
    this.#refuseReadsBefore(numbered);
    this.#reads.sessionEnded();
    this.#commands = undefined;
    this.lease.end();
    this.member.leaseChanged();
    this.#nonce = randomId(this.stack.env.random);
    this.#owesSessionEntry = true;
  }
}
