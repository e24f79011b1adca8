import { randomId, type Env } from '../../../lib/core/env.js';
import { type Call, type CallService, type ReplicationHost } from '../../../lib/core/services/replication.js';
import { Subjects } from '../../../lib/util/subjects.js';
import { every, oncePerTurn } from '../../../lib/util/timing.js';
import type { BatchReader } from '../../../lib/wire/batch.js';
import { ResendTimer } from '../client/resend-timer.js';
import { ClientSession } from '../client/session.js';
import { encodeProposal, kindOf, readOutcome, Tag, type MemberControl } from '../common/client-messages.js';
import { TICK_MS } from '../common/timing.js';
import type { Proposal } from '../state/entries.js';
import { clientNonce } from '../state/sessions.js';
import { Dialler, type DialSettings } from './dialler.js';
import type { MemberLink } from './member-link.js';
import { RemoteCalls } from './remote-calls.js';

const BATCH_BYTES = 59_000;
/** While calls wait, a silent member is asked for a sign of life after this many ticks, at the latest. */
const ASK_AFTER_TICKS = 2;
/**
 * How long a member may be silent before it is asked, and then before it is given up. Both waits and a move to another
 * member must fit into what is left of a lease.
 */
const patienceOf = (sessionTimeoutMs: number): number => Math.min(1500, 0.15 * sessionTimeoutMs);
const WARN_AFTER_TICKS = 5000 / TICK_MS;
/** How long a close waits for a member, and for the end of its session. After that, the session is left to its timeout. */
const CLOSING_TICKS = 2000 / TICK_MS;

export interface RemoteSettings extends DialSettings {
  readonly name: string;
  readonly sessionTimeoutMs: number;
  readonly retentionMs: number;
}

/**
 * Replicated state for a process that is not a member. It has a session of its own and numbers its commands as a member
 * does, so any member can pass them to the leader, and they take effect once.
 */
export class RemoteReplication implements CallService {
  readonly #dialler: Dialler;
  readonly #session: ClientSession;
  readonly #calls: RemoteCalls;
  readonly #subjects = new Subjects<true>();
  readonly #resendTimer: ResendTimer;
  readonly #flushSoon: () => void;
  readonly #patienceMs: number;
  #host!: ReplicationHost;
  /** Set once the linked member has sent its welcome, and once it has attached the session. */
  #welcomed: MemberLink | undefined;
  #attached: MemberLink | undefined;
  #machines: readonly string[] = [];
  #clusterId = '';
  #unservedTicks = 0;
  /** The silence at which the member was asked for a sign of life. */
  #askedAtTick: number | undefined;
  /** For how long a keepalive has been out, with no sign that the member reaches the leader. */
  #leaderTicks: number | undefined;
  #keepsSession = false;
  #closing: { endingTicks: number | undefined; done(): void } | undefined;

  /** `exhausted` is called when every address has failed in a way that waiting is unlikely to cure. */
  constructor(
    private readonly env: Pick<Env, 'clock' | 'network' | 'random' | 'log'>,
    settings: RemoteSettings,
    exhausted: () => void,
  ) {
    const { clock, random } = env;
    this.#patienceMs = patienceOf(settings.sessionTimeoutMs);
    this.#dialler = new Dialler(env, settings, this.#patienceMs, {
      control: (control) => this.#onControl(control),
      outcome: (entry) => this.#onOutcome(entry),
      lost: () => this.#onLost(),
      exhausted,
    });
    this.#session = new ClientSession(
      {
        clock,
        name: () => settings.name,
        newNonce: () => clientNonce(randomId(random)),
        batchBytes: () => BATCH_BYTES,
      },
      { keepAlive: (_, sentAt) => this.#keepAlive(sentAt), propose: (proposal) => this.#propose(proposal) },
      { timeoutMs: settings.sessionTimeoutMs, retentionMs: settings.retentionMs, machines: [] },
      () => this.#host.leaseChanged(),
    );
    this.#calls = new RemoteCalls(this.#session);
    this.#resendTimer = new ResendTimer(clock);
    this.#flushSoon = oncePerTurn(clock, () => this.#flush());
  }

  /** The name of the member that serves this client. */
  get member(): string | undefined {
    return this.#attached?.hello?.member.name;
  }

  /** In whole sentences. Undefined while it is ready. */
  get whyNotReady(): string | undefined {
    if (this.isReady()) return undefined;
    return this.#attached
      ? `${this.#attached.name}: It waits for the leader to open a session.`
      : this.#dialler.whyUnserved;
  }

  attach(host: ReplicationHost): void {
    this.#host = host;
  }

  start(): void {
    every(this.env.clock, TICK_MS, () => this.#tick());
    this.#dialler.dial();
  }

  call(call: Call, isExempt = false): void {
    this.#calls.add(call, isExempt, false);
    this.#flushSoon();
  }

  readLocally(read: Call): void {
    this.#calls.add(read, false, true);
    this.#flushSoon();
  }

  listen(machine: string, subject: string, isWanted: boolean): void {
    this.#subjects[isWanted ? 'add' : 'delete'](machine, subject, true);
    this.#welcomed?.tell({ type: 'listen', machine, subject, isWanted });
    this.#flushSoon();
  }

  obstacle(): string | undefined {
    return this.#attached ? undefined : `a member that serves. ${this.#dialler.whyUnserved}`;
  }

  keepSession(): void {
    this.#keepsSession = true;
  }

  isReady(): boolean {
    return this.#attached !== undefined && this.#session.id !== undefined;
  }

  lease(): { readonly session: number | undefined; readonly endsAt: number } {
    return { session: this.#session.id, endsAt: this.#session.lease.endsAt };
  }

  /** Finishes the calls in flight, and ends the session. */
  leave(done: () => void): void {
    this.#closing = { endingTicks: undefined, done };
    this.#flushSoon();
  }

  abandon(): Call[] {
    this.#dialler.link?.close();
    return this.#calls.abandon();
  }

  #propose(proposal: Proposal): boolean {
    const output = this.#attached?.output;
    if (!output) return false;
    output.add(Tag.command, encodeProposal(proposal));
    return true;
  }

  #keepAlive(sentAt: number): void {
    this.#welcomed?.tell({ type: 'keepalive', sentAt });
    if (this.isReady()) this.#leaderTicks ??= 0;
    this.#flushSoon();
  }

  #flush(): void {
    const session = this.#session;
    this.#advanceClose();
    if (this.#attached) {
      session.propose();
      if (!session.isClosing) this.#calls.dispatch(this.#attached.output, this.#machines);
      session.commands?.seal();
      session.commands?.offer((proposal) => this.#propose(proposal));
    }
    this.#welcomed?.output.flush();
  }

  #advanceClose(): void {
    const [closing, session] = [this.#closing, this.#session];
    if (!closing) return;
    if (closing.endingTicks === undefined) {
      if (this.#calls.count > 0 && this.#unservedTicks < CLOSING_TICKS) return;
      closing.endingTicks = this.#unservedTicks;
      session.close(!this.#keepsSession);
      session.sendAgain();
    }
    if (session.id !== undefined && !this.#keepsSession && closing.endingTicks < CLOSING_TICKS) return;
    this.#closing = undefined;
    closing.done();
  }

  #sendAgain(): void {
    this.#session.sendAgain();
    this.#calls.offerSeenAgain();
    this.#flushSoon();
  }

  #tick(): void {
    const link = this.#welcomed;
    const isWaiting = this.#calls.count > 0 || !this.isReady();
    this.#session.detectSuspend();
    this.#session.keepAliveIfDue();
    this.#calls.dropWithdrawn();
    const seenEntry = this.#attached && this.#calls.takeSeenEntry();
    if (seenEntry && this.#propose(seenEntry)) this.#flushSoon();
    // What still waits for the socket cannot have been lost.
    if (this.#resendTimer.tick(isWaiting && this.#attached?.output.isBlocked === false)) this.#sendAgain();

    if (link?.silentTicks === 0) this.#askedAtTick = undefined;
    const askAfterTicks = Math.min(this.#patienceMs / TICK_MS, isWaiting ? ASK_AFTER_TICKS : Infinity);
    if (link && this.#askedAtTick === undefined && link.silentTicks >= askAfterTicks) {
      this.#askedAtTick = link.silentTicks;
      this.#session.keepAlive();
    }
    if (this.#leaderTicks !== undefined) this.#leaderTicks += link?.isMidFrame ? 0 : 1;
    else if (!isWaiting) this.#dialler.resetPatience();
    this.#dialler.tick(link ? (this.#askedAtTick ?? Infinity) : 0, this.#leaderTicks ?? 0);

    this.#unservedTicks = this.#attached ? 0 : this.#unservedTicks + 1;
    if (this.#unservedTicks === WARN_AFTER_TICKS && this.#clusterId !== '')
      this.env.log.warn(
        {},
        `No member serves this client, which goes on trying. ${this.#dialler.whyUnserved}`,
      );
    if (this.#closing?.endingTicks !== undefined) this.#closing.endingTicks++;
    if (this.#closing) this.#flushSoon();
  }

  #onLost(): void {
    this.#welcomed = this.#attached = this.#askedAtTick = this.#leaderTicks = undefined;
    this.#host.statusChanged();
  }

  #onOutcome(entry: BatchReader): boolean {
    const outcome = readOutcome(entry);
    const kind = kindOf(entry.tag);
    if (outcome === undefined || !this.#calls.answer(kind, outcome, entry.end - entry.start)) return false;
    if (kind !== Tag.localRead) this.#leaderTicks = undefined;
    // Answers to reads say nothing of the commands, unless none waits.
    if (kind === Tag.command || this.#session.commands?.calls.length === 0) this.#resendTimer.progressed();
    if (this.#calls.hasUnsent || this.#closing) this.#flushSoon();
    return true;
  }

  #onControl(control: Exclude<MemberControl, { type: 'refused' }>): void {
    const session = this.#session;
    switch (control.type) {
      case 'welcome':
        return this.#onWelcome(control.machines);
      case 'attached':
        return this.#onAttached(control.clusterId, control.keptUntil);
      case 'began':
        this.#resendTimer.progressed();
        session.began(control.session);
        this.#flushSoon();
        return this.#host.statusChanged();
      case 'ended':
        if (session.commands) this.#calls.sessionEnded(session.commands);
        session.ended();
        this.#flushSoon();
        return this.#dialler.link?.fail("It said that the client's session had ended.");
      case 'renewed':
        this.#leaderTicks = undefined;
        session.lease.offer(control.sentAt, 0);
        return session.extendLease(0);
      case 'resend':
        this.#resendTimer.restart();
        return this.#sendAgain();
      case 'members':
        return this.#dialler.learn(control.members);
      case 'notified':
        return this.#host.notified(control.machine, control.subject, control.note ?? undefined, false);
      case 'missed':
        return this.#host.missed(false);
      case 'queued':
        this.#leaderTicks = undefined;
        return this.#resendTimer.progressed();
      case 'alive':
        return;
    }
  }

  #onWelcome(machines: readonly string[]): void {
    const link = (this.#welcomed = this.#dialler.link as MemberLink);
    const { nonce, id: session = 0, commands } = this.#session;
    this.#machines = machines;
    for (const { machine, subject } of this.#subjects)
      link.tell({ type: 'listen', machine, subject, isWanted: true });
    link.tell({
      type: 'attach',
      nonce,
      clusterId: this.#clusterId,
      session,
      settled: commands?.settled ?? 0,
    });
    link.output.flush();
  }

  #onAttached(clusterId: string, keptUntil: number): void {
    const link = (this.#attached = this.#welcomed as MemberLink);
    const before = this.#clusterId;
    this.#clusterId = clusterId;
    this.#unservedTicks = 0;
    this.#dialler.served();
    this.#calls.sendReadsAgain(link.output);
    this.#resendTimer.restart();
    this.#sendAgain();
    if (before !== '' && before !== clusterId) this.#host.recovered(keptUntil);
    if (before !== '') this.#host.missed(false);
    this.#host.statusChanged();
  }
}
