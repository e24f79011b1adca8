import { invariant, type QuorateError } from '../../../lib/core/errors.js';
import type { StackBase } from '../../../lib/core/layer.js';
import { bufferOf, type Call } from '../../../lib/core/services/replication.js';
import { isNotEverywhere } from '../state/declarations.js';
import type { LocalClient } from '../state/executor.js';
import type { Outcome } from '../state/outcome.js';
import type { Session } from '../state/sessions.js';
import type { State } from '../state/state.js';
import { CallQueue } from './call-queue.js';
import { checkRoom, checkSize, MAX_UNCOMPACTED_CALLS, sessionEndedError, settle } from './calls.js';
import type { Commands } from './commands.js';
import { Dispatcher, type MachineStatus } from './dispatcher.js';
import { FirstUse } from './first-use.js';
import { HeldResults } from './held-results.js';
import type { LeaderRoute } from './leader-route.js';
import { OVERTAKEN, Reads } from './reads.js';
import { ResendTimer } from './resend-timer.js';
import type { ClientSession } from './session.js';

const READ_SLICE_MS = 10;

/** This member's copy of the state. */
export interface LocalReplica {
  state(): State;
  query(machine: string, query: Buffer): Outcome;
  /** True during a restore, and until the application has been told of a recovery that may have lost writes. */
  holdsReads(): boolean;
}

/** Takes this channel's calls, sends them again after a loss or a change of leader, and ends each with its outcome. */
export class Client implements LocalClient {
  readonly #reads = new Reads();
  /** Local reads that wait for a restore to end, or for a replay to be verified. */
  readonly #localReads = new CallQueue();
  readonly #firstUse: FirstUse;
  readonly #dispatcher: Dispatcher;
  readonly #held: HeldResults;
  readonly #resendTimer: ResendTimer;
  #clusterId = '';
  /** Set while this member is stopped. New calls throw this error. */
  #stoppedBy: QuorateError | undefined;
  #applied = 0;
  /** Sends whatever can be sent, at the end of this turn. */
  readonly flushSoon: () => void;
  readonly #runReadsSoon: () => void;

  constructor(
    private readonly stack: StackBase,
    private readonly leader: LeaderRoute,
    readonly session: ClientSession,
    private readonly replica: LocalReplica,
    private readonly machines: MachineStatus,
  ) {
    const { clock } = stack.env;
    this.#held = new HeldResults(clock, settle);
    this.#resendTimer = new ResendTimer(clock);
    this.#firstUse = new FirstUse(
      clock,
      stack.log,
      () => replica.state(),
      () => stack.view?.members ?? [],
    );
    this.#dispatcher = new Dispatcher(session, this.#reads, this.#firstUse, machines);
    this.flushSoon = stack.oncePerTurn(() => this.#flush());
    this.#runReadsSoon = stack.oncePerTurn(() => this.#runReadyReads());
  }

  /** Deferred calls do not count. They wait for a deploy, which should hold up neither the resend timer nor a close. */
  get isIdle(): boolean {
    const sent = this.#reads.length + (this.session.commands?.calls.length ?? 0);
    return this.#dispatcher.waiting.length + sent + this.#held.length === 0;
  }

  call(call: Call, isExempt = false): void {
    if (this.#stoppedBy) throw this.#stoppedBy;
    checkSize(call);
    this.#admit(call, isExempt);
    this.#dispatcher.waiting.push(call);
    this.flushSoon();
  }

  readLocally(read: Call): void {
    if (this.machines.isVerified(read.machine))
      return settle(read, this.replica.query(read.machine, bufferOf(read.bytes)));
    this.#admit(read, false);
    this.#localReads.push(read);
  }

  obstacle(machine: string): string | undefined {
    const isKnown = this.leader.isReachable && this.session.commands && this.machines.isUserMachine(machine);
    return isKnown ? this.#firstUse.obstacle(machine) : undefined;
  }

  /** Sends everything unanswered again, because the leader may not have received it. */
  resend(): void {
    this.#resendTimer.restart();
    this.#sendAgain();
  }

  /** Pending reads need a new read index in a new cluster, whose log may never reach the index that the old leader gave. */
  setClusterId(clusterId: string): void {
    if (clusterId === this.#clusterId) return;
    this.#clusterId = clusterId;
    this.#reads.logReplaced();
    this.#reads.askAgain();
  }

  onRenewed(nonce: string, sentAt: number, index: number): void {
    this.session.onRenewed(nonce, sentAt, index);
    this.session.extendLease(this.#applied);
  }

  onReadIndex(requestId: number, index: number): void {
    this.#reads.onAnswer(requestId, index);
    this.#runReadyReads();
  }

  /** This member has applied the log up to this index. */
  reached(index: number): void {
    this.#applied = index;
    this.#held.reached(this.replica.state().checkpoints);
    this.session.extendLease(index);
    this.#retryLocalReads();
    this.#runReadyReads();
    if (this.#dispatcher.awaitsMembers) this.flushSoon();
  }

  runReadsBefore(seq: number, until: number): boolean {
    for (let read; (read = this.#reads.takeBefore(seq));) if (!this.#runRead(read, until)) return false;
    return true;
  }

  applied(outcome: Outcome, isBuiltIn = false): void {
    const call = (this.session.commands as Commands).settleNext(outcome);
    if (isBuiltIn) settle(call, outcome);
    else if (isNotEverywhere(outcome, call.machine) && this.machines.isUserMachine(call.machine))
      this.#dispatcher.takeBack(call);
    else this.#end(call, outcome);
    this.#progressed();
  }

  sessionsChanged({ sessions }: State): void {
    const { nonce, commands } = this.session;
    const session = sessions.withNonce(nonce);
    // A late copy of our registration can open another session with our nonce, after ours has ended.
    if (session && commands?.session === session.id) this.#catchUp(session, commands);
    else if (commands) this.#sessionEnded(commands);
    else if (session) {
      this.#resendTimer.progressed();
      this.session.began(session.id);
    } else return;
    this.flushSoon();
  }

  tick(): void {
    this.session.detectSuspend();
    this.#localReads.dropWithdrawn();
    this.#dispatcher.waiting.dropWithdrawn();
    this.#retryLocalReads();
    this.#held.tick();
    this.#firstUse.tick();
    // A member that lacks a machine may have left the view, which unblocks the calls to that machine.
    if (this.#dispatcher.awaitsMembers) this.flushSoon();
    if (this.#resendTimer.tick(!this.isIdle || !this.session.commands)) this.#sendAgain();
  }

  /** The channel is closing: no call goes to the leader any more. */
  close(endsSession: boolean): void {
    this.session.close(endsSession);
    this.resend();
  }

  stop(error: QuorateError): void {
    this.reset();
    this.#stoppedBy = error;
    for (const call of this.abandon()) call.reject(error);
  }

  /** The log has been discarded. */
  reset(): void {
    this.#stoppedBy = undefined;
    this.#held.release();
    if (this.session.commands) this.#sessionEnded(this.session.commands);
    this.#reads.logReplaced();
    this.#applied = 0;
  }

  abandon(): Call[] {
    this.#held.release();
    const reads = [...this.#reads.takeAll(), ...this.#localReads.takeAll()];
    const unsent = [...this.#firstUse.takeAll(), ...this.#dispatcher.waiting.takeAll()];
    return [...(this.session.commands?.calls.takeAll() ?? []), ...reads, ...unsent];
  }

  /** Throws if the calls that have not ended hold too much memory. */
  #admit(call: Call, isExempt: boolean): void {
    const { waiting } = this.#dispatcher;
    const { commands } = this.session;
    const unsent = waiting.length + this.#localReads.length + this.#firstUse.length;
    const count = unsent + this.#reads.length + (commands?.calls.length ?? 0);
    const unsentBytes = waiting.bytes + this.#localReads.bytes + this.#firstUse.bytes;
    const bytes = unsentBytes + this.#reads.bytes + (commands?.bytes ?? 0);
    if (!isExempt) checkRoom(call, count, bytes);
    if (count >= MAX_UNCOMPACTED_CALLS) call.compact?.();
  }

  #flush(): void {
    const { leader, session } = this;
    const { commands } = session;
    if (!leader.isReachable) return;
    session.propose();
    if (session.isClosing) return;
    this.#dispatcher.dispatch();
    commands?.seal();
    commands?.offer((proposal) => leader.propose(proposal));
    const requestId = leader.hasRoom ? this.#reads.nextRequestId() : undefined;
    if (requestId) leader.askReadIndex(requestId);
  }

  #sendAgain(): void {
    this.#reads.askAgain();
    this.session.sendAgain();
    this.flushSoon();
  }

  #progressed(): void {
    this.#resendTimer.progressed();
    if (this.#dispatcher.waiting.length > 0) this.flushSoon();
  }

  #end(call: Call, outcome: Outcome): void {
    if (this.machines.isUserMachine(call.machine)) this.#held.add(call, outcome);
    else settle(call, outcome);
  }

  #retryLocalReads(): void {
    if (this.#localReads.length === 0) return;
    for (const read of this.#localReads.remove(({ machine }) => this.machines.isVerified(machine)))
      this.readLocally(read);
  }

  #runReadyReads(): void {
    if (this.#reads.length === 0 || this.replica.holdsReads()) return;
    const until = this.stack.env.clock.now() + READ_SLICE_MS;
    for (let read; (read = this.#reads.takeReady(this.#applied, this.session.commands?.settled ?? 0));)
      if (!this.#runRead(read, until)) return this.#runReadsSoon();
  }

  /** Returns false if the read was of a user's machine, and the clock has reached `until`. */
  #runRead(read: Call, until: number): boolean {
    if (!read.withdrawn) this.#end(read, this.replica.query(read.machine, bufferOf(read.bytes)));
    this.#progressed();
    return !this.machines.isUserMachine(read.machine) || this.stack.env.clock.now() < until;
  }

  /** Settles the commands of ours that a snapshot has covered. The snapshot carries their outcomes. */
  #catchUp({ outcomes }: Session, commands: Commands): void {
    this.#refuseReadsBefore(outcomes.last);
    while (commands.settled < outcomes.last) {
      const outcome = outcomes.at(commands.settled + 1);
      invariant(outcome !== undefined, 'The snapshot lacks an outcome that we have not seen.');
      this.applied(outcome);
    }
  }

  #refuseReadsBefore(seq: number): void {
    for (let read; (read = this.#reads.takeBefore(seq));) settle(read, OVERTAKEN);
  }

  /** Commands with a sequence number never move to a new session, because some may have been applied in the old session. */
  #sessionEnded({ calls, lastAssignedSeq }: Commands): void {
    for (const call of calls) call.reject(sessionEndedError('member'));
    this.#refuseReadsBefore(lastAssignedSeq);
    this.#reads.sessionEnded();
    this.session.ended();
  }
}
