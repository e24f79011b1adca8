import { formatAddress, type Address } from '../../../lib/core/address.js';
import type { TlsOptions } from '../../../lib/core/env.js';
import type { Clock } from '../../../lib/util/clock.js';

/** The pause after a failure, as a share of the time since the first. So a short fault ends almost as soon. */
const PAUSE_SHARE = 0.5;
const MAX_PAUSE_MS = 4000;
/** A failure that is this old belongs to another fault. */
const FORGET_MS = 15_000;

interface Failures {
  readonly firstAt: number;
  readonly lastAt: number;
  readonly tls: TlsOptions | undefined;
}

/**
 * Spaces out discovery's dials of an address whose TLS handshakes fail, since each costs both ends milliseconds. Whichever
 * end gets new credentials dials at once, and its hello ends the other's pause.
 */
export class HandshakeBackoff {
  readonly #byAddress = new Map<string, Failures>();

  constructor(
    private readonly clock: Pick<Clock, 'now'>,
    private readonly security: { readonly tls: TlsOptions | undefined },
  ) {}

  /** `tls` is what the failed dial used. */
  failed(address: Address, tls: TlsOptions | undefined): void {
    const now = this.clock.now();
    for (const [key, { lastAt }] of this.#byAddress)
      if (now - lastAt > FORGET_MS) this.#byAddress.delete(key);
    const firstAt = this.#failuresAt(address)?.firstAt ?? now;
    this.#byAddress.set(formatAddress(address), { firstAt, lastAt: now, tls });
  }

  clear(address: Address): void {
    this.#byAddress.delete(formatAddress(address));
  }

  isPaused(address: Address): boolean {
    const failures = this.#failuresAt(address);
    if (!failures) return false;
    const { firstAt, lastAt } = failures;
    return this.clock.now() - lastAt < Math.min(PAUSE_SHARE * (lastAt - firstAt), MAX_PAUSE_MS);
  }

  #failuresAt(address: Address): Failures | undefined {
    const failures = this.#byAddress.get(formatAddress(address));
    return failures?.tls === this.security.tls ? failures : undefined;
  }
}
