/**
 * Sessions by the beat at which they expire. Time is counted in beats, so that neither a stall of this process
 * nor a step of its clock ends a session.
 */
export class ExpiryBuckets {
  readonly #dueBeats = new Map<bigint, number>();
  readonly #buckets = new Map<number, Set<bigint>>();
  #beat = 0;

  constructor(private readonly beatMs: number) {}

  /** The beat under way does not count, and one more is for activity that a server has yet to report. */
  touch(id: bigint, timeoutMs: number): void {
    const dueBeat = this.#beat + Math.ceil(timeoutMs / this.beatMs) + 2;
    if (this.#dueBeats.get(id) === dueBeat) return;
    this.delete(id);
    this.#dueBeats.set(id, dueBeat);
    this.#buckets.set(dueBeat, (this.#buckets.get(dueBeat) ?? new Set()).add(id));
  }

  delete(id: bigint): void {
    const dueBeat = this.#dueBeats.get(id) ?? -1;
    const bucket = this.#buckets.get(dueBeat);
    this.#dueBeats.delete(id);
    if (bucket?.delete(id) && bucket.size === 0) this.#buckets.delete(dueBeat);
  }

  beat(): void {
    this.#beat++;
  }

  /** They stay until they are touched or deleted. */
  due(): bigint[] {
    return [...this.#buckets].flatMap(([dueBeat, ids]) => (dueBeat <= this.#beat ? [...ids] : []));
  }
}
