import type { StateSnapshot } from '../../core/services/consensus.js';
import type { SnapshotWriter } from '../../storage/types.js';
import type { NodeEnv } from '../io/node-env.js';

/**
 * Slices are short by default, because one log write takes several turns of the event loop and
 * waits for a slice in each.
 */
const SHORT_SLICE = { ms: 3, bytes: 2 ** 20 };
const LONG_SLICE = { ms: 10, bytes: 4 * 2 ** 20 };
/** The log stays in memory until the snapshot is complete, so the snapshot aims to grow this many times as fast. */
const BYTES_PER_LOG_BYTE = 2;
/**
 * Applying pauses while the log's growth exceeds the bytes saved by this much. That eventually slows the leader too.
 */
const MAX_LOG_LEAD_BYTES = 64 * 2 ** 20;

export interface SaverEvents {
  /** How much of the log has been applied since the snapshot began. */
  logGrowth(): number;
  /** Commands may be applied again. */
  unblocked(): void;
  saved(): void;
  failed(error: unknown): void;
}

/** Writes one snapshot of this member's state, a slice in each turn of the event loop. */
export class SnapshotSaver {
  #bytes = 0;
  #isCancelled = false;

  constructor(
    private readonly env: NodeEnv,
    private readonly snapshot: StateSnapshot,
    private readonly writer: SnapshotWriter,
    private readonly events: SaverEvents,
  ) {}

  get blocksApplying(): boolean {
    return this.snapshot.readsLiveState || this.events.logGrowth() > this.#bytes + MAX_LOG_LEAD_BYTES;
  }

  start(): void {
    this.#writeSlice();
  }

  /** No event fires after this call. If the writer has begun to commit the snapshot, that commit still completes. */
  cancel(): void {
    this.#isCancelled = true;
    this.snapshot.release();
    const ignore = (): void => undefined;
    this.env.whenDone(this.writer.abort(), ignore, ignore);
  }

  #writeSlice(): void {
    if (this.#isCancelled) return;
    const { env, writer, blocksApplying } = this;
    const parts: Buffer[] = [];
    let isLast: boolean;
    try {
      isLast = this.#takeSlice(parts);
    } catch (error) {
      // Do not stop the member: every member would fail on the same state. A later command may repair the state.
      return this.#fail(error);
    }
    const written = writer.write(parts);
    if (isLast) {
      this.snapshot.release();
      const committed = written.then(() => writer.commit());
      env.whenDone(committed, () => this.#isCancelled || this.events.saved(), this.#fail);
    } else {
      // Yield to the event loop, because an in-memory disk answers within the same turn.
      env.whenDone(written, () => env.clock.atTurnEnd(() => this.#writeSlice()), this.#fail);
    }
    if (blocksApplying && !this.blocksApplying) this.events.unblocked();
  }

  /** True if no chunk is left. */
  #takeSlice(parts: Buffer[]): boolean {
    const { clock } = this.env;
    const { chunks } = this.snapshot;
    const isBehind = this.events.logGrowth() * BYTES_PER_LOG_BYTE > this.#bytes + LONG_SLICE.bytes;
    const slice = isBehind || this.snapshot.readsLiveState ? LONG_SLICE : SHORT_SLICE;
    const until = clock.now() + slice.ms;
    const end = this.#bytes + slice.bytes;
    for (let next; !(next = chunks.next()).done;) {
      parts.push(next.value);
      this.#bytes += next.value.length;
      if (this.#bytes >= end || clock.now() >= until) return false;
    }
    return true;
  }

  readonly #fail = (error: unknown): void => {
    if (this.#isCancelled) return;
    this.cancel();
    this.events.failed(error);
  };
}
