import { formatAddress, isLoopback, isWildcard, type Address } from '../core/address.js';
import { systemError } from '../storage/memory/file-tree.js';
import type { SimulatedProcess } from './process.js';
import type { NetworkFaults } from './wires.js';

const FIRST_EPHEMERAL_PORT = 40_000;

/** The bound ports of one protocol, on all hosts. */
export class Ports<Holder extends { readonly process: SimulatedProcess }> {
  readonly #holders = new Map<string, Holder>();
  #nextEphemeralPort = FIRST_EPHEMERAL_PORT;

  constructor(private readonly rules: Pick<NetworkFaults, 'isMacOs'>) {}

  take({ host, port: wanted }: Address, holder: Holder): { key: string; port: number; release: () => void } {
    const { process } = holder;
    const isOwnLoopback = this.rules.isMacOs ? ['127.0.0.1', '::1'].includes(host) : isLoopback(host);
    if (!isOwnLoopback && !isWildcard(host) && host !== process.ip) throw systemError('EADDRNOTAVAIL', host);
    const port = wanted || this.#nextEphemeralPort++;
    const key = formatAddress({ host: isWildcard(host) ? process.ip : host, port });
    if (this.#holders.has(key)) throw systemError('EADDRINUSE', key);
    this.#holders.set(key, holder);
    // The kind of crash decides when a dead process's ports are released.
    return { key, port, release: () => process.alive && this.#holders.delete(key) };
  }

  at(key: string): Holder | undefined {
    return this.#holders.get(key);
  }

  all(): Holder[] {
    return [...this.#holders.values()];
  }

  releaseAllOf(process: SimulatedProcess): void {
    for (const [key, holder] of this.#holders) if (holder.process === process) this.#holders.delete(key);
  }
}
