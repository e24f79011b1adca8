import type { Identity } from '../../storage/open/identity.js';
import type { Position } from '../../storage/types.js';

/** What `quorate log` finds in a data directory, as `--json` prints it. A part that cannot be read is left out. */
export interface Report extends Partial<Identity> {
  readonly directory: string;
  format?: number;
  /** The hard state, which is in the file `ballot`: RAFT's term and vote, or ZAB's two epochs. */
  ballot?: Readonly<Record<string, string | number | null>>;
  /** As the log's last change has them, committed or not. */
  voters?: string[];
  /** The position just before the log's first record. */
  base?: Position;
  snapshot?: SnapshotFacts;
  readonly segments: SegmentFacts[];
  readonly records?: RecordFacts[];
  readonly damage: Finding[];
  /** What the next start puts right by itself. */
  readonly harmless: Finding[];
}

export interface SnapshotFacts extends Position {
  readonly file: string;
  readonly bytes: number;
}

export interface SegmentFacts {
  readonly file: string;
  readonly bytes: number;
  readonly records: number;
  readonly firstIndex: number | undefined;
  readonly lastIndex: number | undefined;
  /** Its member is running, or did not close it. */
  readonly open: boolean;
}

export interface RecordFacts {
  readonly file: string;
  readonly offset: number;
  readonly index: number;
  readonly count: number;
  readonly term: number;
  readonly time: number;
  readonly kind: string;
  readonly bytes: number;
}

export interface Finding {
  readonly file: string;
  readonly problem: string;
  readonly offset?: number;
  /** The log index of the record at `offset`. */
  readonly index?: number | undefined;
}
