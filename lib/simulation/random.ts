import { createHash } from 'node:crypto';
import type { Random } from '../core/env.js';

/** A random generator that gives the same values for the same seed. It is not for cryptography. */
export class SeededRandom implements Random {
  #counter: number;
  readonly #key: number;

  constructor(seed: number | string) {
    // Hashed, so that neighbouring seeds have nothing in common.
    const digest = createHash('sha256').update(String(seed)).digest();
    this.#counter = digest.readInt32LE(0);
    this.#key = digest.readInt32LE(4);
  }

  /** A number from 0 up to, but not including, 1. */
  fraction(): number {
    this.#counter = (this.#counter + 0x9e3779b9) | 0;
    let bits = Math.imul(this.#counter ^ (this.#counter >>> 16), 0x21f0aaad) ^ this.#key;
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
    return ((bits ^ (bits >>> 15)) >>> 0) / 2 ** 32;
  }

  /** A buffer of random bytes. */
  bytes(length: number): Buffer {
    return Buffer.from(Array.from({ length }, () => this.integer(0, 255)));
  }

  /** An integer from `min` to `max`, both included. */
  integer(min: number, max: number): number {
    return min + Math.floor(this.fraction() * (max - min + 1));
  }

  /** True with this probability, which is from 0 to 1. */
  chance(probability: number): boolean {
    return probability > 0 && this.fraction() < probability;
  }

  /** One of the items. */
  pick<T>(items: readonly T[]): T {
    return items[this.integer(0, items.length - 1)] as T;
  }

  /** A new generator, seeded from this one. Drawing from either does not change what the other gives. */
  fork(): SeededRandom {
    return new SeededRandom(`${this.fraction()} ${this.fraction()}`);
  }
}
