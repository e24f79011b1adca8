import type { Env, Logger } from '../../lib/core/env.js';
import type { LeaderRoute } from './client/leader-route.js';
import { HeapMonitor } from './heap-monitor.js';
import { proposalOf } from './state/entries.js';
import { defaultCapacity, fixedCapacity, type Capacity } from './state/member-limits.js';
import { describeSize, megabytes, SIZE_CURE, sizeOf } from './state/state-size.js';
import type { State } from './state/state.js';

/** Shares of the limit. Each level is reported once, and again only after the state has been well below it. */
const WARNING_LEVELS = [0.75, 0.95];
const WARNING_MARGIN = 0.1;
const RESEND_MS = 500;

/** Tells the log how large a state this member can hold, and the operator when the state nears its limit. */
export class MemoryMonitor {
  /** What this member declares when it registers. */
  readonly capacity: Capacity;
  /** Undefined with `max_state_size`, which fixes the capacity. */
  readonly #heap: HeapMonitor | undefined;
  #sentAt = -Infinity;
  #warnedLevel = 0;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'memory'>,
    private readonly log: Logger,
    private readonly leader: Pick<LeaderRoute, 'isReachable' | 'propose'>,
    { maxStateBytes, hasDisk }: { readonly maxStateBytes: number | undefined; readonly hasDisk: boolean },
  ) {
    const { clock, memory } = env;
    this.capacity =
      maxStateBytes === undefined ? defaultCapacity(memory, hasDisk) : fixedCapacity(maxStateBytes);
    if (memory && maxStateBytes === undefined)
      this.#heap = new HeapMonitor(clock, memory, log, this.capacity.bytes);
  }

  /**
   * Proposes a changed capacity until the log has it. A proposal may be lost, and a new session begins with the full
   * capacity.
   */
  reviewCapacity(state: State, session: number): void {
    const member = state.sessions.get(session)?.settings.member;
    if (!this.#heap || member === undefined) return;
    this.#heap.review(state);
    const { bytes } = this.#heap;
    const now = this.env.clock.now();
    if ((state.limits.bytesOf(member) ?? bytes) === bytes || now - this.#sentAt < RESEND_MS) return;
    if (this.leader.isReachable && this.leader.propose(proposalOf({ type: 'capacity', session, bytes })))
      this.#sentAt = now;
  }

  warnIfNearLimit(state: State): void {
    const share = sizeOf(state) / state.limits.least.bytes;
    const level = WARNING_LEVELS.findLast((one) => share >= one) ?? 0;
    if (level > this.#warnedLevel)
      this.log.warn(
        {},
        `${describeSize(state)} At that size, growth is refused with STATE_FULL. ${SIZE_CURE}`,
      );
    if (level > this.#warnedLevel || share < this.#warnedLevel - WARNING_MARGIN) this.#warnedLevel = level;
  }

  /**
   * Only warns, because the capacity has a wide margin and the snapshot may well fit. If the process does run out of
   * memory, this warning tells the operator why.
   */
  beforeRestore(snapshotBytes: number): void {
    const { bytes } = this.capacity;
    if (snapshotBytes <= bytes) return;
    this.log.warn(
      {},
      `This member has room for a state of ${megabytes(bytes)}, and is about to load a snapshot of ${megabytes(snapshotBytes)}. ` +
        'It may run out of memory, and the state cannot grow while it is a member. Restart it with more memory.',
    );
  }
}
