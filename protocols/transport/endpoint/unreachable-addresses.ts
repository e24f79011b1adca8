import { formatAddress, type Address } from '../../../lib/core/address.js';
import type { Clock } from '../../../lib/util/clock.js';
import type { UnreachableAddress } from '../../../lib/core/services/transport.js';

/** Longer than any wait between two searches. */
const REMEMBER_MS = 15_000;
const MAX_ADDRESSES = 256;

/** Remembers the addresses that recently could not be reached, and why, for `status()`. */
export class UnreachableAddresses {
  /** Oldest first. */
  readonly #byAddress = new Map<string, UnreachableAddress & { at: number; since: number }>();

  constructor(private readonly clock: Clock) {}

  /** Records a failure. True if the address has failed for this reason before, at least `forMs` ago. */
  note(address: Address, reason: string, forMs = 0): boolean {
    const key = formatAddress(address);
    const at = this.clock.now();
    const previous = this.#byAddress.get(key);
    const isRepeated = previous?.reason === reason;
    const since = isRepeated ? previous.since : at;
    this.#byAddress.delete(key);
    this.#byAddress.set(key, { address, reason, at, since });
    const [oldest = ''] = this.#byAddress.keys();
    if (this.#byAddress.size > MAX_ADDRESSES) this.#byAddress.delete(oldest);
    return isRepeated && at - since >= forMs;
  }

  clear(address: Address): void {
    this.#byAddress.delete(formatAddress(address));
  }

  at(address: Address): UnreachableAddress | undefined {
    const entry = this.#byAddress.get(formatAddress(address));
    return entry && this.clock.now() - entry.at < REMEMBER_MS ? entry : undefined;
  }

  recent(): UnreachableAddress[] {
    return [...this.#byAddress.values()].filter(({ at }) => this.clock.now() - at < REMEMBER_MS);
  }
}
