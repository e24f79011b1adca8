import { ExpiryTracker } from '../../util/expiry-tracker.js';

/** An `ExpiryTracker` whose steps are the server's beats. */
export class ExpiryBuckets {
  readonly #tracker: ExpiryTracker<bigint>;

  constructor(private readonly beatMs: number) {
    this.#tracker = new ExpiryTracker(beatMs);
  }

  /** The extra beat is for activity that a server has yet to report. */
  touch(id: bigint, timeoutMs: number): void {
    this.#tracker.touch(id, timeoutMs + this.beatMs);
  }

  delete(id: bigint): void {
    this.#tracker.delete(id);
  }

  beat(): void {
    this.#tracker.advance(this.beatMs);
  }

  /** They stay until they are touched or deleted. */
  due(): bigint[] {
    return this.#tracker.expired();
  }
}
