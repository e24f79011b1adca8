import type { Clock } from '../../lib/util/clock.js';
import type { Client } from './client/client.js';
import type { LeaderRoute } from './client/leader-route.js';
import { TICK_MS } from './common/timing.js';
import type { State } from './state/state.js';

/** How long a close waits for its `end` entry to be applied. After that, the session is left to its timeout. */
const SESSION_END_TICKS = 1000 / TICK_MS;

/** The two steps of a graceful close, each of which waits for the log. */
export class Shutdown {
  #step: { isOver(): boolean; done(): void } | undefined;
  #ticks = 0;

  constructor(
    private readonly clock: Pick<Clock, 'atTurnEnd'>,
    private readonly client: Pick<Client, 'isIdle' | 'close' | 'session'>,
    private readonly leader: Pick<LeaderRoute, 'hasOutlastedElection' | 'leaderlessTicks' | 'roundTripTicks'>,
    private readonly checkpoints: () => State['checkpoints'],
  ) {}

  /** Waits for the calls in flight. It waits through an election, but not for a lost majority. */
  drain(done: () => void): void {
    this.#waitUntil(() => this.client.isIdle || this.leader.hasOutlastedElection, done);
  }

  /** Ending the session frees its locks and entries now, and not only after its timeout. */
  leave(endsSession: boolean, done: () => void): void {
    const { client, leader } = this;
    const lastTick = this.#ticks + SESSION_END_TICKS + 2 * leader.roundTripTicks;
    client.close(endsSession);
    let changedAt: number | undefined;
    // If all members close together, each must stay for the checkpoint that covers the last commands.
    const hasLeft = (): boolean => {
      if (endsSession && client.session.id !== undefined) return false;
      const checkpoints = this.checkpoints();
      return checkpoints.recordedAt >= (changedAt ??= checkpoints.changedAt) || !client.session.hasJoined;
    };
    this.#waitUntil(() => hasLeft() || leader.leaderlessTicks > 0 || this.#ticks > lastTick, done);
  }

  tick(): void {
    this.#ticks++;
    this.review();
  }

  /** Call it whenever the present step may be over. */
  review(): void {
    const step = this.#step;
    if (!step?.isOver()) return;
    this.#step = undefined;
    this.clock.atTurnEnd(() => step.done());
  }

  #waitUntil(isOver: () => boolean, done: () => void): void {
    this.#step = { isOver, done };
    this.review();
  }
}
