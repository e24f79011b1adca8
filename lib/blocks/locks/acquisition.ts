import { QuorateError } from '../../core/errors.js';
import type { Result } from '../../core/machine.js';
import { interruptionError, type WaitOptions } from '../../core/wait-options.js';
import type { BinaryHandle } from '../../machines/binary-handle.js';
import { LeaseGuard } from '../../machines/lease-guard.js';
import type { SessionResource } from '../../machines/session.js';
import { Waits, type Interruption, type Waiter } from '../../util/waits.js';
import { AcquireCall } from './acquire-call.js';
import { grantsOf, lockCommand, lockQuery, parseGrant, type LockMachine } from './lock-machine.js';

/** What the holder of a lock or a permit, or an elected leader, works with. */
export interface Grant {
  /** The fencing token. It is greater than every one before it. Hand it to what you protect, which should refuse a lower one. */
  readonly token: bigint;
  /** Aborts if the lock is lost, before anyone else can get it. It is right whenever it is read. Stop at once. */
  readonly signal: AbortSignal;
}

/** A lock by its name in the machine, and how many may hold it. */
export interface Wanted {
  readonly lock: string;
  readonly permits: number;
}

type LockBlock = BinaryHandle<LockMachine>;

/** One channel's acquisitions by ticket, so that a change of holder wakes only the one that it concerns. */
class Acquisitions {
  static readonly #all = new WeakMap<LockBlock, Acquisitions>();
  readonly byTicket = new Map<number, Acquisition>();
  readonly waits: Waits;
  lastTicket = 0;

  static of(block: LockBlock): Acquisitions {
    const acquisitions = Acquisitions.#all.get(block) ?? new Acquisitions(block);
    Acquisitions.#all.set(block, acquisitions);
    return acquisitions;
  }

  private constructor(block: LockBlock) {
    this.waits = new Waits(block.env.clock);
    block.onNotify(grantsOf(block.member), (note) => {
      const grant = note === undefined ? undefined : parseGrant(note);
      if (!grant) for (const acquisition of this.byTicket.values()) acquisition.mayHaveMissedGrant();
      // An earlier process of the same name had the same tickets.
      else if (grant.session === block.session.id) this.byTicket.get(grant.ticket)?.onGrant(grant);
    });
  }
}

/** One attempt to hold one lock, from asking for it to letting it go. */
class Acquisition implements SessionResource, Waiter {
  registration: Waiter['registration'];
  /** Undefined if the lock is taken and this attempt may not wait. */
  readonly granted: Promise<Grant | undefined>;
  /** Active from the grant until the lock is lost or let go. */
  readonly guard: LeaseGuard;
  readonly #all: Acquisitions;
  readonly #lock: string;
  readonly #ticket: number;
  /** Set until the log has answered, or this attempt has stopped waiting for that. */
  #call: AcquireCall | undefined;
  /** Whether the log has queued it, or may yet. */
  #mayBeQueued = false;
  /** The session in which the log has queued it. */
  #session: number | undefined;
  #token: bigint | undefined;
  /** Notifications were missed before the log had answered. */
  #mustAsk = false;
  #waiting: { resolve(grant: Grant | undefined): void; reject(error: unknown): void } | undefined;
  /** Made only for a close, which waits for it. */
  #released: Promise<void> | undefined;
  #markReleased: (() => void) | undefined;

  constructor(
    private readonly block: LockBlock,
    { lock, permits }: Wanted,
    mayWait: boolean,
    { signal, timeout = Infinity }: WaitOptions,
  ) {
    this.guard = new LeaseGuard(block.session, block.env.clock, 'The lock is lost');
    this.#lock = lock;
    this.#all = Acquisitions.of(block);
    const ticket = (this.#ticket = ++this.#all.lastTicket);
    this.#all.byTicket.set(ticket, this);
    block.session.resources.add(this);
    this.granted = new Promise((resolve, reject) => (this.#waiting = { resolve, reject }));
    this.#all.waits.watch(this, timeout, signal);

    const { member } = block;
    const command = lockCommand.encode({ type: 'acquire', lock, ticket, member, mayWait, permits });
    // The promise takes the answer out of the stack, since an abort runs the application's listeners.
    new Promise<Result>((resolve, reject) => {
      block.enqueue((this.#call = new AcquireCall(block.name, command, resolve, reject)));
    }).then(
      (answer) => this.#answered(answer as string | number | null),
      (error: unknown) =>
        this.#lose((error as QuorateError).code === 'OUTCOME_UNKNOWN' ? sessionEnded() : error),
    );
  }

  /** Grants the lock once the log has made this attempt the holder, and a lease is running. It may be called at any time. */
  leaseChanged(): void {
    const { signal } = this.guard;
    if (this.#session === undefined || signal.aborted) return;
    if (this.block.session.id !== this.#session) return this.#lose(sessionEnded());
    const token = this.#token;
    if (token !== undefined && this.guard.start()) this.#endWait()?.resolve({ token, signal });
  }

  onGrant({ session, token }: { readonly session: number; readonly token: bigint }): void {
    if (session !== (this.#session ?? session)) return;
    this.#token = token;
    this.leaseChanged();
  }

  mayHaveMissedGrant(): void {
    const session = this.#session;
    this.#mustAsk = session === undefined;
    if (session === undefined || this.#token !== undefined || !this.#waiting) return;
    const query = lockQuery.encode({ type: 'grant', lock: this.#lock, session, ticket: this.#ticket });
    this.block.query(query, { local: true, timeout: Infinity }).then(
      (grant) => grant !== null && this.onGrant(parseGrant(grant as string)),
      // A close evicts it, with its own error.
      (error: unknown) => (error as QuorateError).code !== 'CLOSED' && this.#lose(error),
    );
  }

  interrupt(why: Interruption, cause?: unknown): void {
    this.#lose(interruptionError(why, 'the lock', cause, this.block.session.whyNotReady()));
  }

  evict(closed: QuorateError): Promise<void> {
    this.#lose(closed);
    return (this.#released ??= new Promise((resolve) => (this.#markReleased = resolve)));
  }

  /** Call it once, whether or not the lock was granted. It waits for the log only while the lease runs. */
  release(): Promise<void> {
    const { block, guard } = this;
    // It follows our `acquire` in the log. If it fails, the channel or the session has ended, which frees the lock too.
    const logged = this.#mayBeQueued
      ? block.release(lockCommand.encode({ type: 'release', lock: this.#lock, ticket: this.#ticket }))
      : Promise.resolve();
    guard.check();
    const wasHeld = guard.isActive;
    guard.stop();
    this.#session = undefined;
    this.#all.byTicket.delete(this.#ticket);
    block.session.resources.delete(this);
    this.#markReleased?.();
    return new Promise<void>((resolve) => {
      const timer = wasHeld ? block.env.clock.after(block.session.leaseRemainingMs, resolve) : undefined;
      const end = (): void => resolve(timer?.cancel());
      logged.then(end, end);
      if (!wasHeld) resolve();
    });
  }

  /** Takes the result of `acquire`. */
  #answered(answer: string | number | null): void {
    if (!this.#call) return;
    this.#call = undefined;
    this.#mayBeQueued = answer !== null;
    if (answer === null) return this.#endWait()?.resolve(undefined);
    const { session, token } =
      typeof answer === 'string' ? parseGrant(answer) : { session: answer, token: this.#token };
    this.#session = session;
    this.#token = token;
    this.leaseChanged();
    if (this.#mustAsk) this.mayHaveMissedGrant();
  }

  #endWait() {
    const waiting = this.#waiting;
    this.#waiting = undefined;
    this.#all.waits.release(this);
    return waiting;
  }

  #lose(reason: unknown): void {
    if (this.#call) {
      this.#call.withdrawn = true;
      this.#mayBeQueued = this.#call.sent;
      this.#call = undefined;
    }
    this.#endWait()?.reject(reason);
    this.guard.abort(reason);
  }
}

const sessionEnded = (): QuorateError =>
  new QuorateError(
    'LOCK_LOST',
    "The lock, or the place in its queue, is lost: this member's session has ended.",
  );

/** Runs `work` under the lock. Undefined if the lock is taken and `mayWait` is false. */
export async function hold<T>(
  block: LockBlock,
  wanted: Wanted,
  mayWait: boolean,
  work: (grant: Grant) => T | Promise<T>,
  options: WaitOptions,
): Promise<{ readonly value: T } | undefined> {
  block.assertUsable();
  const acquisition = new Acquisition(block, wanted, mayWait, options);
  try {
    block.traceAcquire(acquisition.granted);
    const grant = await acquisition.granted;
    if (!grant) return undefined;
    const aborted = 'Aborted while holding the lock. The work may be partly done.';
    return { value: await acquisition.guard.run(() => work(grant), options.signal, aborted) };
  } finally {
    await acquisition.release();
  }
}
