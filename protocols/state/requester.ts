import type { Timer } from '../../lib/util/clock.js';
import { QuorateError } from '../../lib/core/errors.js';
import { includesMember, type Member } from '../../lib/core/member.js';
import type { StateHost, StateInlet } from '../../lib/core/services/state-transfer.js';
import type { View } from '../../lib/core/view.js';
import type { Barrier } from './barrier.js';
import { costOf, TIMEOUT_TICKS, type Header, type MulticastDigest, type StateStack } from './header.js';

interface Attempt {
  readonly id: number;
  readonly provider: Member;
  inlet?: StateInlet;
  digest?: MulticastDigest;
  hasEnded?: boolean;
  /** All of it is here, and so are the multicasts that it reflects. The provider no longer matters. */
  isComplete?: boolean;
}

/** The new state's digest, or undefined if no member keeps a state, or the error. */
export type FetchOutcome = MulticastDigest | undefined | QuorateError;

/**
 * Gets the state from the oldest member that keeps one, and from the next if that one is lost. It asks
 * only members older than itself, so members that join together never wait for each other in a circle.
 */
export class StateRequester {
  /** The application has begun to replace its state, so a failure leaves it with none. */
  isReplacing = false;
  /** Call it when a multicast or a view has arrived. */
  readonly checkSoon: () => void;
  #attempt: Attempt | undefined;
  #idleTicks = 0;
  readonly #timer: Timer;
  readonly #stateless = new Set<string>();
  #lostProvider = false;
  #unreportedBytes = 0;
  readonly #reportSoon: () => void;

  constructor(
    private readonly stack: StateStack,
    private readonly host: StateHost,
    private readonly barrier: Barrier,
    private readonly timeoutMs: number,
    private readonly nextId: () => number,
    private readonly done: (outcome: FetchOutcome) => void,
  ) {
    // At the turn's end, so that what is delivered only because the provider's view ends does not count.
    this.checkSoon = stack.oncePerTurn(() => this.#checkComplete());
    this.#timer = stack.every(timeoutMs / TIMEOUT_TICKS, () => this.#tick());
    this.#reportSoon = stack.oncePerTurn(() => {
      const attempt = this.#attempt;
      if (attempt)
        stack.send(attempt.provider, 'group', {
          type: 'credit',
          id: attempt.id,
          bytes: this.#unreportedBytes,
        });
      this.#unreportedBytes = 0;
    });
  }

  ask(): void {
    const { stack } = this;
    const members = stack.view?.members ?? [];
    const older = members.slice(
      0,
      members.findIndex(({ id }) => id === stack.self.id),
    );
    const provider = older.find(({ id }) => !this.#stateless.has(id));
    this.#unreportedBytes = 0;
    this.#attempt = provider && { id: this.nextId(), provider };
    if (this.#attempt)
      stack.send(provider, 'group', { type: 'request', id: this.#attempt.id, digest: this.barrier.digest });
    // If a provider was lost, going on with no state would pass an empty state off as the group's.
    else if (this.#lostProvider) this.fail('every member that could provide it has left');
    else this.#finish(undefined);
  }

  view({ together }: View): void {
    const attempt = this.#attempt;
    if (!attempt || attempt.isComplete || includesMember(together, attempt.provider)) return;
    attempt.inlet?.abort();
    this.#lostProvider = true;
    this.ask();
  }

  receive(header: Header<'none' | 'start' | 'chunk' | 'end' | 'failed'>, payload: Buffer): void {
    const attempt = this.#attempt;
    if (attempt?.id !== header.id) return;
    this.#idleTicks = 0;
    switch (header.type) {
      case 'none':
        this.#stateless.add(attempt.provider.id);
        return this.ask();
      case 'start':
        attempt.digest = header.digest;
        attempt.inlet = this.#begin(attempt, header.digest);
        return;
      case 'chunk':
        return attempt.inlet?.chunk(payload);
      case 'end':
        attempt.hasEnded = true;
        return this.checkSoon();
      case 'failed':
        return this.fail(`at ${attempt.provider.name}, ${header.problem}`);
    }
  }

  fail(problem: string): void {
    this.#finish(new QuorateError('STATE_FAILED', `Could not fetch the state: ${problem}.`));
  }

  /** A provider that dies may have delivered multicasts that no survivor ever will. Its state is then of no use. */
  #checkComplete(): void {
    const attempt = this.#attempt;
    if (
      !attempt?.hasEnded ||
      attempt.isComplete ||
      !attempt.digest ||
      !this.barrier.hasReceived(attempt.digest)
    )
      return;
    attempt.isComplete = true;
    attempt.inlet?.end();
  }

  /** Until the last chunk has arrived, it is the provider that times the transfer out. */
  #tick(): void {
    if (!this.#attempt?.hasEnded || ++this.#idleTicks <= TIMEOUT_TICKS) return;
    const stuck = this.isReplacing ? '"set" did not go on' : 'a loop over messages() stayed busy';
    this.fail(`${stuck} for ${this.timeoutMs} ms, which is STATE_TRANSFER's timeout`);
  }

  #begin(attempt: Attempt, digest: MulticastDigest): StateInlet {
    const isCurrent = (): boolean => this.#attempt === attempt;
    return this.host.receive({
      replacing: () => (this.isReplacing = true),
      consumed: (chunk) => {
        if (!isCurrent()) return;
        this.#idleTicks = 0;
        this.#unreportedBytes += costOf(chunk);
        this.#reportSoon();
      },
      installed: () => isCurrent() && this.#finish(digest),
      failed: (error) => isCurrent() && this.#finish(error),
    });
  }

  #finish(outcome: FetchOutcome): void {
    const attempt = this.#attempt;
    this.#attempt = undefined;
    this.#timer.cancel();
    attempt?.inlet?.abort();
    if (attempt && !attempt.hasEnded)
      this.stack.send(attempt.provider, 'group', { type: 'cancel', id: attempt.id });
    this.done(outcome);
  }
}
