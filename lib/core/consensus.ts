/** Commands that were proposed together. They hold consecutive indexes, and are never split. */
export interface Run {
  /** The index of the first command. */
  readonly index: number;
  readonly count: number;
  /** The term, or epoch, of the leader that proposed it. */
  readonly term: number;
  /** That leader's wall time, never below that of the run before. */
  readonly time: number;
  readonly data: Buffer;
}

export interface ConsensusStatus {
  readonly role: 'leader' | 'follower' | 'candidate' | 'learner';
  /** The leader's name. */
  readonly leader: string | undefined;
  readonly term: number;
  readonly commitIndex: number;
  readonly appliedIndex: number;
  readonly snapshotIndex: number;
  readonly voters: readonly string[];
}

/** One agreed, durable sequence of commands. */
export interface Consensus {
  /** Call once, while the stack is built. */
  attach(state: ReplicatedState): void;
  status(): ConsensusStatus;
  /** Appends `count` commands. False if this member does not lead, or has too much uncommitted. */
  propose(data: Buffer, count: number): boolean;
  /**
   * Asks a quorum whether this member still leads. If so, `confirmed` gets an index at or past every
   * command that was committed before this call. If not, it is never called.
   */
  confirmRead(confirmed: (index: number) => void): void;
}

/** What consensus drives. Nothing is applied while a snapshot is being taken or restored. */
export interface ReplicatedState {
  apply(run: Run): void;
  /** Everything up to this index has been applied or restored. */
  reached(index: number): void;
  snapshot(): Iterator<Buffer>;
  /** Starts on a new state, which replaces the current one only at `finish`. */
  restore(): { add(chunk: Buffer): void; finish(): void };
  /** The leader or the term has changed, or this member has become able to take proposals. */
  leaderChanged(): void;
}
