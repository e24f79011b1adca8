import type { Clock } from '../core/env.js';
import { comparePositions, laterOf, NO_POSITION } from '../storage/position.js';
import type { AtomicRecord, Position } from '../storage/types.js';
import { recordCodec } from '../wire/codec.js';
import type { Applier } from './applier.js';
import type { History } from './history.js';
import type { Sender } from './messages.js';

const SAVE_INTERVAL_MS = 1000;

const codec = recordCodec({ clusterId: 'string', term: 'long', index: 'long' });

/**
 * How far the cluster's log is known to be committed, by this member or by any that it has heard. It is kept in a
 * file of its own, so it outlasts damage to the log, and tells of entries that a voter has lost.
 */
export class CommitMark {
  #clusterId: string;
  #known: Position;
  /** What was known to be committed, and in the log, at the start. */
  readonly #heldAtStart: number;
  #saved: Position;
  #savedAt = -Infinity;

  /** A member that keeps nothing across a restart has no `file`. */
  constructor(
    private readonly file: AtomicRecord | undefined,
    private readonly history: History,
    private readonly applier: Pick<Applier, 'committed'>,
    private readonly clock: Clock,
  ) {
    const { log } = history;
    const bytes = file?.read();
    const { clusterId, ...stored } = (bytes && codec.decode(bytes)) ?? { clusterId: '', ...NO_POSITION };
    this.#clusterId = history.voters?.clusterId ?? clusterId;
    const marks = [log.committed(), ...(clusterId === this.#clusterId ? [stored] : [])];
    this.#known = this.#saved = marks.reduce(laterOf);
    this.#heldAtStart = Math.max(
      0,
      ...marks.filter((mark) => history.contains(mark)).map(({ index }) => index),
    );
    log.committed = () => {
      this.#saveIfDue();
      return history.positionAt(Math.min(this.heldIndex, log.durableIndex));
    };
  }

  /** Up to here this member's own log is committed. */
  get heldIndex(): number {
    return Math.max(this.#heldAtStart, this.applier.committed);
  }

  get known(): Position {
    const { history, heldIndex } = this;
    const clusterId = history.voters?.clusterId ?? this.#clusterId;
    // A forced recovery gives up what its members lack.
    if (clusterId !== this.#clusterId) [this.#clusterId, this.#known] = [clusterId, NO_POSITION];
    if (heldIndex > this.#known.index) this.#known = laterOf(this.#known, history.positionAt(heldIndex));
    return this.#known;
  }

  /** Whether this member's log lacks something that is known to be committed, and so can win no election. */
  get isAheadOfLog(): boolean {
    return comparePositions(this.known, this.history.log.last) > 0;
  }

  heardFrom({ lineage, committed }: Sender): void {
    if (lineage.clusterId === this.history.voters?.clusterId) this.#known = laterOf(this.known, committed);
  }

  tick(): void {
    this.#saveIfDue();
    if (this.file) this.history.log.storeCommitted();
  }

  save(): void {
    const { known } = this;
    if (!this.file || comparePositions(known, this.#saved) === 0) return;
    this.#saved = known;
    this.#savedAt = this.clock.now();
    this.file.write(
      codec.encode({ clusterId: this.#clusterId, term: known.term, index: known.index }),
      () => undefined,
    );
  }

  #saveIfDue(): void {
    if (this.clock.now() - this.#savedAt >= SAVE_INTERVAL_MS) this.save();
  }
}
