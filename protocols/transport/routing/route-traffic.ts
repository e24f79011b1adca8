import { PROBE_TICK_MS } from './route-probe.js';

/** Longer than the gaps between the heartbeats and keepalives of an idle group, so that those cause no pings. */
const QUIET_TICKS = 2000 / PROBE_TICK_MS;
/** The count of recent messages shrinks by this factor at each tick. */
const DECAY = 0.9;
/** The count that about three messages a second keep up. */
const BUSY_COUNT = 7;

/** The traffic with one member. In a large group, it decides whether the route is worth a ping. */
export class RouteTraffic {
  #recentlySent = 0;
  #hasSentSinceHeard = false;
  #silentTicks = 0;

  get isBusy(): boolean {
    return this.#recentlySent > BUSY_COUNT;
  }

  /** We have sent something, and nothing has come directly from the member since, or for a while before. */
  get isUnanswered(): boolean {
    return this.#hasSentSinceHeard && this.#silentTicks >= QUIET_TICKS;
  }

  sent(): void {
    this.#recentlySent++;
    this.#hasSentSinceHeard = true;
  }

  heard(): void {
    this.#hasSentSinceHeard = false;
    this.#silentTicks = 0;
  }

  tick(): void {
    this.#recentlySent *= DECAY;
    this.#silentTicks++;
  }
}
