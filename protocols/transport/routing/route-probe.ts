import { MAX_ROUND_TRIP_MS } from '../../../lib/core/services/round-trip.js';

export const PROBE_TICK_MS = 250;
/** A route is down once its pings have gone unanswered for this long beyond the round trip. */
const PING_TIMEOUT_MS = 1000;
const JITTER_FACTOR = 1.25;
const SAMPLES = 4;
/** Samples agree while the slowest exceeds the fastest by no more than this. */
const AGREEMENT = { factor: 1.5, ms: 25 };

/**
 * Pings one route to one member, to learn whether it works and what its round trip is. A stall or a partition must not
 * inflate the estimate, or it would slow the next failover. Either ends in a burst of late pongs, so only the fastest
 * pong of each tick is a sample, and the slowest sample is left out.
 */
export class RouteProbe {
  /** Undefined until the first pong. */
  roundTripMs: number | undefined;
  #samples: number[] = [];
  #fastestMs = Infinity;
  #ticksSincePing = Infinity;
  /**
   * Since the first ping after the last pong. It counts ticks, so that a stall of our own does not mark a route down.
   */
  #unansweredTicks: number | undefined;

  get isDown(): boolean {
    const limitMs = PING_TIMEOUT_MS + JITTER_FACTOR * (this.roundTripMs ?? 0);
    return (this.#unansweredTicks ?? 0) * PROBE_TICK_MS >= limitMs;
  }

  get isUp(): boolean {
    return this.roundTripMs !== undefined && !this.isDown;
  }

  /** Whether more samples would hardly change the estimate. */
  get isSettled(): boolean {
    const samples = this.#samples;
    const fastestMs = samples.length < SAMPLES ? 0 : Math.min(...samples);
    return samples.every((ms) => ms <= AGREEMENT.factor * fastestMs + AGREEMENT.ms);
  }

  onPong(elapsedMs: number): void {
    if (!(elapsedMs >= 0)) return;
    this.#unansweredTicks = undefined;
    this.#fastestMs = Math.min(this.#fastestMs, elapsedMs, MAX_ROUND_TRIP_MS);
    if (this.#samples.length === 0) this.roundTripMs = this.#fastestMs;
  }

  /** The route counts as down until the next pong. */
  markDown(): void {
    this.#unansweredTicks = Infinity;
  }

  /** True if a ping is to be sent now. The first is due at once, and an unanswered one is repeated at every tick. */
  tick(intervalTicks: number): boolean {
    if (this.#fastestMs < Infinity) {
      this.#samples = [...this.#samples, this.#fastestMs].slice(-SAMPLES);
      this.#fastestMs = Infinity;
      const [slowest, second] = this.#samples.toSorted((a, b) => b - a);
      this.roundTripMs = second ?? slowest;
    }
    if (this.#unansweredTicks !== undefined) this.#unansweredTicks++;
    else if (++this.#ticksSincePing >= intervalTicks) this.#unansweredTicks = 0;
    else return false;
    this.#ticksSincePing = 0;
    return true;
  }
}
