import { ownedId, ownerOf } from '../../../lib/core/incarnation.js';
import { invariant, QuorateError } from '../../../lib/core/errors.js';
import type { StackBase } from '../../../lib/core/layer.js';
import { limits } from '../../../lib/core/limits.js';
import type { Member } from '../../../lib/core/member.js';
import { Queue } from '../../../lib/util/queue.js';
import type { Call } from '../../../lib/core/services/replication.js';
import { Commands, costOf } from './commands.js';
import { isNotEverywhere, type Declared } from '../state/declarations.js';
import { registrationOf, type Proposal } from '../state/entries.js';
import type { Observer } from '../state/executor.js';
import { FirstUse } from './first-use.js';
import { HeldResults } from './held-results.js';
import type { LeaderRoute } from './leader-route.js';
import { Lease } from './lease.js';
import type { Room } from '../state/member-limits.js';
import { Reads } from './reads.js';
import { ResendTimer } from './resend-timer.js';
import { isRefusal, type Outcome, type Session } from '../state/sessions.js';
import type { State } from '../state/state.js';

const READ_SLICE_MS = 10;

function settle(call: Call, outcome: Outcome): void {
  if (isRefusal(outcome)) call.reject(new QuorateError(outcome.code, outcome.message));
  else call.resolve(outcome);
}

/** Left free in a batch for its head, so that it travels as one message. */
const HEAD_ROOM_BYTES = 128;

/** Up to this many, calls are kept as they are, although each may hold on to a whole buffer of Node's pool. */
const LOOSE_CALLS = 1024;

export interface SessionOptions {
  readonly session_timeout: number;
  readonly idempotency_retention: number;
}

/** What the client needs of the member that it lives in. */
export interface LocalMember {
  readonly declared: Declared;
  state(): State;
  readonly room: Room;
  query(machine: string, query: Buffer): Outcome;
  leaseChanged(): void;
  /** Until a majority has said which machines it has, a first command might stop that majority. */
  isMajorityDeclared(): boolean;
  /** False while that machine's state here may come from a wrong replay. */
  isVerified(machine: string): boolean;
  isUsers(machine: string): boolean;
  isRestoring(): boolean;
}

/**
 * Sees this channel's calls through, whatever becomes of the leader. They keep the order in which they were issued,
 * except that those which wait for members to have their machine are overtaken.
 */
export class Client implements Observer {
  /** Calls that have not left this member. They get a number only while a leader is known. */
  readonly #waiting = new Queue<Call>();
  /** Of those, and of the local reads. */
  #waitingBytes = 0;
  #commands: Commands | undefined;
  readonly #reads = new Reads();
  readonly #held: HeldResults;
  readonly #firstUse: FirstUse;
  readonly #resendTimer: ResendTimer;
  /** Local reads that wait for a replay to be verified. */
  readonly #localReads = new Queue<Call>();
  hasJoined = false;
  /** Made at its first use, since it names this member's address. */
  #ownNonce: string | undefined;
  #clusterId = '';
  /** The present leader has not been sent our registration, or our farewell. */
  #owesSessionEntry = true;
  /** Set once the channel is closing, with the last thing that it has to say. */
  #retired: { readonly farewell: Proposal | undefined } | undefined;
  /** Set while this member's cluster serves no more. */
  #stoppedBy: QuorateError | undefined;
  #applied = 0;
  /** As of the last tick. */
  #suspendedMs = 0;
  readonly pumpSoon: () => void;
  readonly #runReadsSoon: () => void;
  readonly lease: Lease;

  constructor(
    private readonly stack: StackBase,
    private readonly leader: LeaderRoute,
    private readonly options: SessionOptions,
    private readonly member: LocalMember,
  ) {
    this.lease = new Lease(stack.env.clock, options.session_timeout);
    this.#held = new HeldResults(stack.env.clock, settle);
    this.#resendTimer = new ResendTimer(stack.env.clock);
    this.#firstUse = new FirstUse(stack.env.clock, stack.log, {
      state: () => member.state(),
      unregistered: () => this.#unregistered(),
    });
    this.pumpSoon = stack.oncePerTurn(() => this.#pump());
    this.#runReadsSoon = stack.oncePerTurn(() => this.#runReadyReads());
  }

  get sessionId(): number | undefined {
    return this.#commands?.session;
  }

  get #nonce(): string {
    const { stack } = this;
    return (this.#ownNonce ??= ownedId(
      stack.env.random,
      stack.self,
      stack.service('transport').deathProbe?.site,
    ));
  }

  /** Deferred calls do not count: they wait for a deploy, which neither a resend nor a close should wait for. */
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
    this.#admit(call, givesBack);
    this.#waiting.push(call);
    this.pumpSoon();
  }

  readLocally(read: Call): void {
    if (this.member.isVerified(read.machine))
      return settle(read, this.member.query(read.machine, read.bytes));
    this.#admit(read, false);
    this.#localReads.push(read);
  }

  obstacle(machine: string): string | undefined {
    const isKnown = this.leader.isReachable && this.#commands && this.member.isUsers(machine);
    return isKnown ? this.#firstUse.obstacle(machine) : undefined;
  }

  /** The leader may not have what we sent. */
  resend(): void {
    this.#resendTimer.restart();
    this.#sendAgain();
  }

  /** After a recovery, the log may never reach an index that the old leader gave for a read. */
  follow(clusterId: string): void {
    if (clusterId === this.#clusterId) return;
    this.#clusterId = clusterId;
    this.#reads.logReplaced();
    this.#reads.askAgain();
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
    if (this.#awaitsMembers) this.pumpSoon();
  }

  beforeOwn(seq: number, until: number): boolean {
    for (let read; (read = this.#reads.takeBefore(seq));) if (!this.#run(read, until)) return false;
    return true;
  }

  applied(outcome: Outcome): void {
    const call = (this.#commands as Commands).settleNext(outcome);
    if (isNotEverywhere(outcome, call.machine) && this.member.isUsers(call.machine)) this.#takeBack(call);
    else this.#end(call, outcome);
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
    this.#firstUse.tick();
    // A member may have left the view.
    if (this.#awaitsMembers) this.pumpSoon();
    if (this.#resendTimer.tick(!this.isIdle || !this.#commands)) this.#sendAgain();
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
    const reads = [...this.#reads.takeAll(), ...this.#localReads.takeAll()];
    const unsent = [...this.#firstUse.takeAll(), ...this.#waiting.takeAll()];
    return [...(this.#commands?.calls.takeAll() ?? []), ...reads, ...unsent];
  }

  get #awaitsMembers(): boolean {
    const first = this.#waiting.at(0);
    return this.#firstUse.length > 0 || (first !== undefined && this.#isBeforeUse(first.machine));
  }

  #isBeforeUse(machine: string): boolean {
    return this.member.isUsers(machine) && !this.#firstUse.isUsed(machine);
  }

  #unregistered(): Member[] {
    const owners = new Set(Array.from(this.member.state().sessions, ({ terms }) => ownerOf(terms.nonce)?.id));
    return (this.stack.view?.members ?? []).filter(({ id }) => !owners.has(id));
  }

  /** A member that lacks the machine has registered while the command was on its way. */
  #takeBack(call: Call): void {
    call.sent = false;
    if (!call.withdrawn) this.#firstUse.defer(call);
  }

  #sendAgain(): void {
    this.#owesSessionEntry = true;
    this.#commands?.offerAgain();
    this.#reads.askAgain();
    this.keepAlive();
    this.pumpSoon();
  }

  #end(call: Call, outcome: Outcome): void {
    if (this.member.isUsers(call.machine)) this.#held.add(call, outcome);
    else settle(call, outcome);
  }

  #retryLocalReads(): void {
    if (this.#localReads.length === 0) return;
    for (const read of this.#takeWaiting(this.#localReads, ({ machine }) => this.member.isVerified(machine)))
      this.readLocally(read);
  }

  #admit(call: Call, givesBack: boolean): void {
    const cost = costOf(call);
    const unsent = this.#waiting.length + this.#localReads.length + this.#firstUse.length;
    const count = unsent + this.#reads.length + (this.#commands?.calls.length ?? 0);
    const bytes =
      this.#waitingBytes + this.#firstUse.bytes + this.#reads.bytes + (this.#commands?.bytes ?? 0);
    if (!givesBack && bytes + cost > limits.waitingBytes) {
      const cure = 'Have fewer calls in flight, or bring a majority back.';
      throw new QuorateError('OVERLOADED', `${count} calls already wait for the leader. ${cure}`);
    }
    if (count >= LOOSE_CALLS) call.compact?.();
    this.#waitingBytes += cost;
  }

  #takeWaiting(queue: Queue<Call>, matches: (call: Call) => boolean): Call[] {
    const taken = queue.remove(matches);
    for (const call of taken) this.#waitingBytes -= costOf(call);
    return taken;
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
    for (const queue of [this.#localReads, this.#waiting])
      this.#takeWaiting(queue, ({ withdrawn }) => withdrawn);
  }

  #progressed(): void {
    this.#resendTimer.progressed();
    if (this.#waiting.length > 0) this.pumpSoon();
  }

  #pump(): void {
    const { leader } = this;
    const commands = this.#commands;
    if (!leader.isReachable) return;
    const entry = this.#retired ? this.#retired.farewell : commands ? undefined : this.#registration();
    if (entry && this.#owesSessionEntry) this.#owesSessionEntry = !leader.propose(entry);
    if (this.#retired) return;

    if (this.#firstUse.length > 0) this.#resumeDeferred();
    for (let call; (call = this.#waiting.at(0)) && this.#dispatch(call); this.#waiting.shift()) {
      this.#waitingBytes -= costOf(call);
    }
    commands?.seal();
    commands?.offer((proposal) => leader.propose(proposal));
    const question = leader.hasRoom ? this.#reads.nextQuestion() : undefined;
    if (question) leader.askReadIndex(question);
  }

  #resumeDeferred(): void {
    if (this.#commands?.hasUndecidedFirstUse) return;
    const ready = this.#firstUse.takeReady();
    if (ready.length > 0) this.#waiting.prepend(ready);
    for (const call of ready) this.#waitingBytes += costOf(call);
  }

  #registration(): Proposal {
    const { session_timeout: timeoutMs, idempotency_retention: retentionMs } = this.options;
    const terms = { nonce: this.#nonce, member: this.stack.name, timeoutMs, retentionMs };
    return registrationOf({ terms, machines: this.member.declared }, this.member.room);
  }

  #sessionBegan({ id }: Session): void {
    this.hasJoined = true;
    this.#resendTimer.progressed();
    this.#commands = new Commands(id, this.stack.service('fragmentation').fragmentBytes - HEAD_ROOM_BYTES);
    this.member.leaseChanged();
    this.keepAlive();
  }

  #extendLease(): void {
    if (this.#commands && this.lease.accept(this.#applied)) this.member.leaseChanged();
  }

  /** False if the call, and so all behind it, must go on waiting. */
  #dispatch(call: Call): boolean {
    if (call.withdrawn) return true;
    if (this.hasJoined ? !this.member.isVerified(call.machine) : this.member.isUsers(call.machine))
      return false;
    if (this.#firstUse.length > 0 && this.#firstUse.isDeferring(call.machine)) return this.#defer(call);
    return this.#isBeforeUse(call.machine) ? this.#dispatchBeforeUse(call) : this.#send(call);
  }

  /** The log takes or refuses a batch's commands to one machine together. No call may overtake them until it has. */
  #dispatchBeforeUse(call: Call): boolean {
    const commands = this.#commands;
    const { machine, kind } = call;
    const last = commands?.lastBeforeUse.get(machine) ?? 0;
    if (commands && last > commands.settled) {
      if (kind === 'query' || !commands.joinsBatchOf(last, call)) return false;
    } else if (kind === 'query') return this.#send(call);
    else if (!commands) return false;
    else if (this.#firstUse.obstacle(machine)) return !this.#firstUse.isInGrace(machine) && this.#defer(call);
    if (!this.#send(call)) return false;
    commands.lastBeforeUse.set(machine, commands.numbered);
    return true;
  }

  /** Not while part of a refused batch has yet to be taken back, since that goes first. */
  #defer(call: Call): boolean {
    if (this.#commands?.hasUndecidedFirstUse) return false;
    this.#firstUse.defer(call);
    return true;
  }

  #send(call: Call): boolean {
    const commands = this.#commands;
    if (call.kind === 'query' && this.#reads.hasRoom) this.#reads.add(call, commands?.numbered ?? 0);
    else if (call.kind === 'command' && commands?.hasRoom && this.member.isMajorityDeclared())
      commands.add(call);
    else return false;
    return true;
  }

  #runReadyReads(): void {
    if (this.#reads.length === 0 || this.member.isRestoring()) return;
    const until = this.stack.env.clock.now() + READ_SLICE_MS;
    for (let read; (read = this.#reads.takeReady(this.#applied, this.#commands?.settled ?? 0));)
      if (!this.#run(read, until)) return this.#runReadsSoon();
  }

  /** False if a user's machine has used up the time. */
  #run(read: Call, until: number): boolean {
    if (!read.withdrawn) this.#end(read, this.member.query(read.machine, read.bytes));
    this.#progressed();
    return !this.member.isUsers(read.machine) || this.stack.env.clock.now() < until;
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
    this.#ownNonce = undefined;
    this.#owesSessionEntry = true;
  }
}
