/** Seconds of the busiest log. A member that is further behind is audited once it has caught up. */
export const KEPT_RUNS = 16_384;

/** The checksum after each of the latest runs. Every run writes here and few are looked up, so it is a ring that is searched. */
export class RecentChecksums {
  readonly #indexes = new Float64Array(KEPT_RUNS);
  readonly #checksums = new Int32Array(KEPT_RUNS);
  #recorded = 0;

  get latestIndex(): number {
    return this.#indexes[(this.#recorded - 1) % KEPT_RUNS] ?? 0;
  }

  record(index: number, checksum: number): void {
    const place = this.#recorded++ % KEPT_RUNS;
    this.#indexes[place] = index;
    this.#checksums[place] = checksum;
  }

  at(index: number): number | undefined {
    return this.#checksums[this.#indexes.subarray(0, this.#recorded).indexOf(index)];
  }

  clear(): void {
    this.#recorded = 0;
  }
}
