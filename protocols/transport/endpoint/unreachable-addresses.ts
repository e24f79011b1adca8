import { formatAddress, type Address } from '../../../lib/core/address.js';
import type { Clock } from '../../../lib/util/clock.js';
import type { UnreachableAddress } from '../../../lib/core/services/transport.js';

/** Longer than any wait between two searches. */
const REMEMBER_MS = 15_000;
const MAX_ADDRESSES = 256;

/** Remembers the addresses that recently could not be reached, and why, for `status()`. */
export class UnreachableAddresses {
  /** Oldest first. */
  readonly #byAddress = new Map<string, UnreachableAddress & { at: number }>();

  constructor(private readonly clock: Clock) {}

  /** Records a failure. True if the previous failure at that address had the same reason. */
  note(address: Address, reason: string): boolean {
    const key = formatAddress(address);
    const isRepeated = this.#byAddress.get(key)?.reason === reason;
    this.#byAddress.delete(key);
    this.#byAddress.set(key, { address, reason, at: this.clock.now() });
    const [oldest = ''] = this.#byAddress.keys();
    if (this.#byAddress.size > MAX_ADDRESSES) this.#byAddress.delete(oldest);
    return isRepeated;
  }

  clear(address: Address): void {
    this.#byAddress.delete(formatAddress(address));
  }

  recent(): UnreachableAddress[] {
    return [...this.#byAddress.values()].filter(({ at }) => this.clock.now() - at < REMEMBER_MS);
  }
}
