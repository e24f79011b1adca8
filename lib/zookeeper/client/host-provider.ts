import { formatAddress, type Address } from '../../core/address.js';
import type { Random } from '../../core/env.js';

const FIRST_PAUSE_MS = 50;
const MAX_PAUSE_MS = 1000;

/** Which server to try next, and when. */
export class HostProvider {
  readonly #servers: readonly Address[];
  readonly #problems = new Map<Address, string>();
  #tries = 0;
  #failures = 0;

  constructor(
    servers: readonly Address[],
    private readonly random: Random,
  ) {
    // Each client has its own order, so that those of a dead server spread over the rest.
    const ranked = servers.map((server) => ({ server, rank: random.fraction() }));
    this.#servers = ranked.sort((a, b) => a.rank - b.rank).map(({ server }) => server);
  }

  /** What last went wrong with each server. */
  get problems(): string {
    const problemOf = (server: Address): string =>
      this.#problems.get(server) ?? `${formatAddress(server)} has not answered yet`;
    return this.#servers.map(problemOf).join('; ');
  }

  next(): Address {
    return this.#servers[this.#tries++ % this.#servers.length] as Address;
  }

  succeeded(): void {
    this.#failures = 0;
    this.#problems.clear();
  }

  failed(server: Address, reason: string): void {
    this.#failures++;
    this.#problems.set(server, reason);
  }

  /** Short within a round of the servers. Between rounds it grows, but stays small beside the session's life. */
  pauseMs(sessionTimeoutMs: number, hasReadOnlyServer: boolean): number {
    const rounds = this.#failures / this.#servers.length;
    const limitMs = Number.isInteger(rounds) ? FIRST_PAUSE_MS * 2 ** rounds : FIRST_PAUSE_MS;
    const pauseMs = hasReadOnlyServer ? MAX_PAUSE_MS : Math.min(limitMs, MAX_PAUSE_MS, sessionTimeoutMs / 10);
    return pauseMs * (0.5 + this.random.fraction() / 2);
  }
}
