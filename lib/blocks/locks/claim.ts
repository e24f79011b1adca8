import type { MachineClient, SessionResource } from '../../machines/machine-client.js';
import { interruptionError, type WaitOptions } from '../../core/wait-options.js';
import type { Interruption, Waiter } from '../../util/waits.js';
import type { Timer } from '../../util/clock.js';
import { QuorateError } from '../../core/errors.js';
import { checkedOnRead } from './checked-signal.js';
import { lockCommand, LOCKS, type HolderChange, LockMachine } from './lock-machine.js';

/** What a holder works with. */
export interface Grant {
  /** Greater than every token before it. Hand it to what you protect, which should refuse a lower one. */
  readonly token: bigint;
  /** Aborts if the lock is lost, before anyone else can get it. It is right whenever it is read. Stop at once. */
  readonly signal: AbortSignal;
}

interface Waiting {
  resolve(grant: Grant | undefined): void;
  reject(error: unknown): void;
}

/** One channel's claims, so that a change of holder wakes only the claim that it concerns. */
class Desk {
  static readonly #all = new WeakMap<MachineClient, Desk>();
  readonly claims = new Map<number, Claim>();
  lastTicket = 0;

  static of(client: MachineClient): Desk {
    const desk = Desk.#all.get(client) ?? new Desk(client);
    Desk.#all.set(client, desk);
    return desk;
  }

  private constructor(client: MachineClient) {
    client.subscribe(LOCKS, (event) =>
      this.claims.get((event as HolderChange).holder?.ticket ?? 0)?.leaseChanged(),
    );
  }
}

/** One attempt to hold one lock, from asking for it to letting it go. */
class Claim implements SessionResource, Waiter {
  ticket: Waiter['registration'];
  /** Undefined if the lock is taken and this claim may not wait. */
  readonly granted: Promise<Grant | undefined>;
  readonly #desk: Desk;
  readonly #number: number;
  readonly #lost = new AbortController();
  readonly #signal = checkedOnRead(this.#lost.signal, () => this.#checkLease());
  /** From the grant until it is lost or let go. */
  #isHeld = false;
  /** False once it is known that the log will never queue it. */
  readonly #mayBeQueued: Promise<boolean>;
  /** The session in which the log has queued it. */
  #session: number | undefined;
  #waiting: Waiting | undefined;
  #leaseTimer: Timer | undefined;
  #markReleased: (() => void) | undefined;
  readonly #released = new Promise<void>((resolve) => (this.#markReleased = resolve));

  constructor(
    private readonly client: MachineClient,
    private readonly lock: string,
    mayWait: boolean,
    { signal, timeout = Infinity }: WaitOptions,
  ) {
    this.#desk = Desk.of(client);
    this.#number = ++this.#desk.lastTicket;
    this.#desk.claims.set(this.#number, this);
    client.resources.add(this);
    this.granted = new Promise((resolve, reject) => (this.#waiting = { resolve, reject }));
    client.parts.waits.watch(this, timeout, signal);

    const acquire = {
      type: 'acquire',
      lock,
      ticket: this.#number,
      member: client.parts.member,
      mayWait,
    } as const;
    const options = { timeout: Infinity, signal: this.#signal };
    const encode = (): Buffer => lockCommand.encode(acquire);
    this.#mayBeQueued = client
      .call(LOCKS, 'command', encode, (result) => result as number | null, options)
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

  /** However the work ends, it counts only if the lock was held throughout. */
  async supervise<T>(work: () => T | Promise<T>): Promise<T> {
    const [outcome] = await Promise.allSettled([new Promise<T>((resolve) => resolve(work()))]);
    this.#signal.throwIfAborted();
    if (outcome.status === 'fulfilled') return outcome.value;
    throw outcome.reason;
  }

  /** The caller's own signal has aborted while it holds the lock. */
  abort(cause: unknown): void {
    this.#lose(
      new QuorateError('ABORTED', 'Aborted while holding the lock. The work may be partly done.', { cause }),
    );
  }

  /** Looks at where things stand. It may be called at any time. */
  leaseChanged(): void {
    if (this.#session === undefined || this.#signal.aborted) return;
    const { replication, clock } = this.client.parts;
    const { session, endsAt } = replication.lease();
    if (session !== this.#session) return this.#lose(sessionEnded());
    const holder = this.client.local(LOCKS, LockMachine).holderOf(this.lock);
    if (holder?.session !== session || holder.ticket !== this.#number) return;

    const leftMs = endsAt - clock.now();
    if (leftMs <= 0) return this.#checkLease();
    this.#isHeld = true;
    this.#leaseTimer?.cancel();
    this.#leaseTimer = clock.after(Math.ceil(leftMs), () => this.leaseChanged());
    this.#endWait()?.resolve({ token: holder.token as bigint, signal: this.#signal });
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
    const { client } = this;
    const encode = (): Buffer =>
      lockCommand.encode({ type: 'release', lock: this.lock, ticket: this.#number });
    // It follows our `acquire` in the log. If it fails, the channel or the session has ended, which frees the lock too.
    const logged = (await this.#mayBeQueued)
      ? client.giveBack(LOCKS, encode).catch(() => undefined)
      : Promise.resolve();
    this.#checkLease();
    const wasHeld = this.#isHeld;
    this.#isHeld = false;
    this.#session = undefined;
    this.#desk.claims.delete(this.#number);
    client.resources.delete(this);
    this.#markReleased?.();
    this.#leaseTimer?.cancel();
    if (!wasHeld) return;
    const { clock, replication } = client.parts;
    await new Promise<void>((resolve) => {
      const timer = clock.after(Math.max(0, replication.lease().endsAt - clock.now()), resolve);
      void logged.then(() => resolve(timer.cancel()));
    });
  }

  #checkLease(): void {
    if (!this.#isHeld) return;
    const { replication, clock } = this.client.parts;
    const { session, endsAt } = replication.lease();
    if (session !== this.#session) this.#lose(sessionEnded());
    else if (endsAt <= clock.now())
      this.#lose(new QuorateError('LOCK_LOST', 'The lock is lost: no leader has renewed its lease in time.'));
  }

  #endWait(): Waiting | undefined {
    const waiting = this.#waiting;
    this.#waiting = undefined;
    this.client.parts.waits.release(this);
    return waiting;
  }

  #lose(reason: unknown): void {
    this.#isHeld = false;
    this.#leaseTimer?.cancel();
    this.#endWait()?.reject(reason);
    this.#lost.abort(reason);
  }
}

const sessionEnded = (): QuorateError =>
  new QuorateError(
    'LOCK_LOST',
    "The lock, or the place in its queue, is lost: this member's session has ended.",
  );

/** Runs `work` under the lock. Undefined if the lock is taken and `mayWait` is false. */
export async function hold<T>(
  client: MachineClient,
  lock: string,
  mayWait: boolean,
  work: (grant: Grant) => T | Promise<T>,
  options: WaitOptions,
): Promise<{ readonly value: T } | undefined> {
  client.parts.assertUsable();
  const claim = new Claim(client, lock, mayWait, options);
  const abort = (): void => claim.abort(options.signal?.reason);
  try {
    const grant = await claim.granted;
    if (!grant) return undefined;
    options.signal?.addEventListener('abort', abort);
    if (options.signal?.aborted) abort();
    grant.signal.throwIfAborted();
    return { value: await claim.supervise(() => work(grant)) };
  } finally {
    options.signal?.removeEventListener('abort', abort);
    await claim.release();
  }
}
