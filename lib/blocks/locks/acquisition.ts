import { QuorateError } from '../../core/errors.js';
import { interruptionError, type WaitOptions } from '../../core/wait-options.js';
import type { BinaryHandle } from '../../machines/binary-handle.js';
import { LeaseGuard } from '../../machines/lease-guard.js';
import type { SessionResource } from '../../machines/session.js';
import { Waits, type Interruption, type Waiter } from '../../util/waits.js';
import { lockCommand, type HolderChange, type LockMachine } from './lock-machine.js';

/** What the holder of a lock, or an elected leader, works with. */
export interface Grant {
  /** The fencing token. It is greater than every one before it. Hand it to what you protect, which should refuse a lower one. */
  readonly token: bigint;
  /** Aborts if the lock is lost, before anyone else can get it. It is right whenever it is read. Stop at once. */
  readonly signal: AbortSignal;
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
    block.subscribe((event) =>
      this.byTicket.get((event as HolderChange).holder?.ticket ?? 0)?.leaseChanged(),
    );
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
  readonly #ticket: number;
  /** False once it is known that the log will never queue it. */
  readonly #mayBeQueued: Promise<boolean>;
  /** The session in which the log has queued it. */
  #session: number | undefined;
  #waiting: { resolve(grant: Grant | undefined): void; reject(error: unknown): void } | undefined;
  #markReleased: (() => void) | undefined;
  readonly #released = new Promise<void>((resolve) => (this.#markReleased = resolve));

  constructor(
    private readonly block: LockBlock,
    private readonly lock: string,
    mayWait: boolean,
    { signal, timeout = Infinity }: WaitOptions,
  ) {
    this.guard = new LeaseGuard(block.session, block.env.clock, 'The lock is lost');
    this.#all = Acquisitions.of(block);
    const ticket = (this.#ticket = ++this.#all.lastTicket);
    this.#all.byTicket.set(ticket, this);
    block.session.resources.add(this);
    this.granted = new Promise((resolve, reject) => (this.#waiting = { resolve, reject }));
    this.#all.waits.watch(this, timeout, signal);

    const encode = (): Buffer =>
      lockCommand.encode({ type: 'acquire', lock, ticket, member: block.member, mayWait });
    this.#mayBeQueued = block
      .call('command', encode, (result) => result as number | null, {
        timeout: Infinity,
        signal: this.guard.signal,
      })
      .then(
        (session) => {
          if (session === null) this.#endWait()?.resolve(undefined);
          else this.#session = session;
          this.leaseChanged();
          return session !== null;
        },
        (error: unknown) => {
          const wasSent = (error as QuorateError).code === 'OUTCOME_UNKNOWN';
          this.#lose(wasSent ? sessionEnded() : error);
          return wasSent;
        },
      );
  }

  /** Grants the lock once the log has made this attempt the holder, and a lease is running. It may be called at any time. */
  leaseChanged(): void {
    const { signal } = this.guard;
    if (this.#session === undefined || signal.aborted) return;
    if (this.block.session.id !== this.#session) return this.#lose(sessionEnded());
    const holder = this.block.local().holderOf(this.lock);
    if (holder?.session !== this.#session || holder.ticket !== this.#ticket) return;
    if (this.guard.start()) this.#endWait()?.resolve({ token: holder.token as bigint, signal });
  }

  interrupt(why: Interruption, cause?: unknown): void {
    this.#lose(interruptionError(why, 'the lock', cause));
  }

  evict(closed: QuorateError): Promise<void> {
    this.#lose(closed);
    return this.#released;
  }

  /** Call it once, whether or not the lock was granted. It waits for the log only while the lease runs. */
  async release(): Promise<void> {
    const { block, guard } = this;
    // It follows our `acquire` in the log. If it fails, the channel or the session has ended, which frees the lock too.
    const logged = (await this.#mayBeQueued)
      ? block
          .release(lockCommand.encode({ type: 'release', lock: this.lock, ticket: this.#ticket }))
          .catch(() => undefined)
      : Promise.resolve();
    guard.check();
    const wasHeld = guard.isActive;
    guard.stop();
    this.#session = undefined;
    this.#all.byTicket.delete(this.#ticket);
    block.session.resources.delete(this);
    this.#markReleased?.();
    if (!wasHeld) return;
    await new Promise<void>((resolve) => {
      const timer = block.env.clock.after(block.session.leaseRemainingMs, resolve);
      void logged.then(() => resolve(timer.cancel()));
    });
  }

  #endWait() {
    const waiting = this.#waiting;
    this.#waiting = undefined;
    this.#all.waits.release(this);
    return waiting;
  }

  #lose(reason: unknown): void {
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
  lock: string,
  mayWait: boolean,
  work: (grant: Grant) => T | Promise<T>,
  options: WaitOptions,
): Promise<{ readonly value: T } | undefined> {
  block.assertUsable();
  const acquisition = new Acquisition(block, lock, mayWait, options);
  try {
    const grant = await acquisition.granted;
    if (!grant) return undefined;
    const aborted = 'Aborted while holding the lock. The work may be partly done.';
    return { value: await acquisition.guard.run(() => work(grant), options.signal, aborted) };
  } finally {
    await acquisition.release();
  }
}
