import type { Clock } from '../../util/clock.js';
import { comparePositions, laterOf, NO_POSITION } from '../../storage/position.js';
import type { AtomicRecord, Position } from '../../storage/types.js';
import { recordCodec } from '../../wire/codec.js';
import { Acknowledgements } from './acknowledgements.js';
import type { Applier } from './applier.js';
import type { ReplicatedLog } from './replicated-log.js';
import { acknowledgementsSchema, type SenderInfo } from '../io/messages.js';

const SAVE_INTERVAL_MS = 1000;

const format1 = { clusterId: 'string', term: 'long', index: 'long' } as const;
const format1Codec = recordCodec(format1);
const codec = recordCodec({ ...format1, acknowledged: acknowledgementsSchema });

export const decodeCommitMark = (bytes: Buffer | undefined) => ({
  clusterId: '',
  ...NO_POSITION,
  acknowledged: [],
  ...(bytes && (codec.decode(bytes) ?? format1Codec.decode(bytes))),
});

/**
 * The latest position that this member, or any peer that it has heard, knows to be committed. The
 * mark has a file of its own, so it survives damage to the log and reveals that entries were lost.
 */
export class CommitMark {
  #clusterId: string;
  #known: Position;
  /** The highest index that was both in the log and known to be committed when this member started. */
  readonly #heldAtStart: number;
  readonly #acknowledgements = new Acknowledgements();
  #saved: Position;
  #savedVersion: number;
  #savedAt = -Infinity;

  /** A member that keeps nothing across a restart has no `file`. */
  constructor(
    private readonly file: AtomicRecord | undefined,
    private readonly log: ReplicatedLog,
    private readonly applier: Pick<Applier, 'committed'>,
    private readonly clock: Clock,
  ) {
    const { clusterId, acknowledged, ...stored } = decodeCommitMark(file?.read());
    this.#clusterId = log.configuration?.clusterId ?? clusterId;
    if (clusterId === this.#clusterId) this.#acknowledgements.add(acknowledged);
    this.#savedVersion = this.#acknowledgements.version;
    const marks = [log.store.committed(), ...(clusterId === this.#clusterId ? [stored] : [])];
    this.#known = this.#saved = marks.reduce(laterOf);
    this.#heldAtStart = Math.max(0, ...marks.filter((mark) => log.contains(mark)).map(({ index }) => index));
    log.store.committed = () => {
      this.#saveIfDue();
      return log.positionAt(Math.min(this.localCommitIndex, log.durableIndex));
    };
  }

  /** This member's own log is committed up to this index. */
  get localCommitIndex(): number {
    return Math.max(this.#heldAtStart, this.applier.committed);
  }

  get known(): Position {
    const { log, localCommitIndex } = this;
    this.#followFork();
    if (localCommitIndex > this.#known.index)
      this.#known = laterOf(this.#known, log.positionAt(localCommitIndex));
    return this.#known;
  }

  get acknowledgements(): Acknowledgements {
    this.#followFork();
    return this.#acknowledgements;
  }

  /** Whether this member's log lacks an entry that is known to be committed. Such a member must not campaign. */
  get isAheadOfLog(): boolean {
    return comparePositions(this.known, this.log.last) > 0;
  }

  heardFrom({ lineage, committed }: SenderInfo): void {
    if (lineage.clusterId === this.log.configuration?.clusterId) this.#known = laterOf(this.known, committed);
  }

  tick(): void {
    this.#saveIfDue();
    if (this.file) this.log.store.storeCommitted();
  }

  save(): void {
    const { known, acknowledgements, file, log } = this;
    if (
      !file ||
      (comparePositions(known, this.#saved) === 0 && acknowledgements.version === this.#savedVersion)
    )
      return;
    // A log that has lost its end may lack the latest configuration, so its voters are no basis for pruning.
    if (log.configuration && !this.isAheadOfLog) acknowledgements.keepOnly(log.configuration.voters);
    this.#saved = known;
    this.#savedVersion = acknowledgements.version;
    this.#savedAt = this.clock.now();
    const { term, index } = known;
    file.write(
      codec.encode({ clusterId: this.#clusterId, term, index, acknowledged: acknowledgements.list }),
      () => undefined,
    );
  }

  /** Resets the mark when the log joins another cluster. A forced recovery gives up commits that its survivors lack. */
  #followFork(): void {
    const clusterId = this.log.configuration?.clusterId ?? this.#clusterId;
    if (clusterId === this.#clusterId) return;
    this.#clusterId = clusterId;
    this.#known = NO_POSITION;
    this.#acknowledgements.keepOnly([]);
  }

  #saveIfDue(): void {
    if (this.clock.now() - this.#savedAt >= SAVE_INTERVAL_MS) this.save();
  }
}
