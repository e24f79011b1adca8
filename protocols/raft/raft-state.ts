import { hardStateCodec, HardStateWriter } from '../../lib/consensus/log/hard-state.js';
import { decodeStored } from '../../lib/consensus/log/records.js';
import { invariant } from '../../lib/core/errors.js';
import type { AtomicRecord } from '../../lib/storage/types.js';

/** A member's name, or nobody. */
type Name = string | null | undefined;

/**
 * RAFT's term, leader and vote, which change together. Term and vote are one atomic record on disk, and
 * `whenDurable` holds back whatever depends on them.
 */
export class RaftState {
  #term = 0;
  #leader: string | undefined;
  #votedFor: string | undefined;
  /** The vote cast in this term. Clearing `votedFor` does not clear this, because the vote may have been counted. */
  #promisedTo: string | undefined;
  readonly #writer: HardStateWriter;

  /** Reads term and vote from `hardState`. `leaderChanged` is called whenever `leader()` changes. */
  constructor(
    private readonly hardState: AtomicRecord,
    private readonly leaderChanged: (leader: string | undefined) => void = () => undefined,
  ) {
    this.#writer = new HardStateWriter(hardState);
    this.reload();
  }

  /** The latest term that this member has seen. It starts at 0. */
  currentTerm(): number {
    return this.#term;
  }

  /** The name of this term's leader, if one is known. */
  leader(): string | undefined {
    return this.#leader;
  }

  /** Whom this member has voted for in this term, unless that has been cleared. */
  votedFor(): string | undefined {
    return this.#votedFor;
  }

  /** False if this member has voted for another in this term. */
  canVoteFor(name: string): boolean {
    return (this.#promisedTo ?? name) === name;
  }

  /** Term, leader and vote on one line. */
  toString(): string {
    return `term=${this.#term} leader=${this.#leader ?? 'none'} votedFor=${this.#votedFor ?? 'none'}`;
  }

  /** Reads term and vote back from storage. The leader is forgotten if the term has changed. */
  reload(): void {
    const stored = this.hardState.read();
    const { term, vote } = stored
      ? decodeStored(hardStateCodec, stored, 'The term and vote')
      : { term: 0, vote: null };
    const leader = term === this.#term ? this.#leader : undefined;
    this.#term = term;
    this.#votedFor = this.#promisedTo = vote ?? undefined;
    this.#replaceLeader(leader);
  }

  /** Begins the next term, with no leader and no vote, and returns it. */
  advanceTermForElection(): number {
    const term = this.#term + 1;
    this.tryAdvanceTerm(term);
    return term;
  }

  /** -1, 0 or 1 for a lower, equal or higher term. Only a higher one changes anything. */
  tryAdvanceTerm(term: number): -1 | 0 | 1 {
    return this.tryAdvanceTermAndLeader(term, undefined);
  }

  /** Like `tryAdvanceTerm`, but also sets `leader`, if one is given and the term is not lower. */
  tryAdvanceTermAndLeader(term: number, leader: Name): -1 | 0 | 1 {
    invariant(Number.isSafeInteger(term), `A term is a whole number, not ${term}.`);
    if (term < this.#term) return -1;
    if (term === this.#term) {
      if (leader) this.setLeader(leader);
      return 0;
    }
    this.#term = term;
    this.#votedFor = this.#promisedTo = undefined;
    this.#store();
    this.#replaceLeader(leader ?? undefined);
    return 1;
  }

  /** Sets or clears this term's leader. Throws if a different leader is set already. */
  setLeader(leader: Name): void {
    if (leader && this.#leader && leader !== this.#leader) {
      invariant(false, `${leader} cannot lead term ${this.#term}, because ${this.#leader} does.`);
    }
    this.#replaceLeader(leader ?? undefined);
  }

  /** Votes, or clears the vote. Throws if this member has voted for another in this term. */
  setVotedFor(name: Name): void {
    if (name && !this.canVoteFor(name)) {
      invariant(
        false,
        `Cannot vote for ${name} in term ${this.#term}, having voted for ${this.#promisedTo ?? ''}.`,
      );
    }
    this.#votedFor = name ?? undefined;
    if (!name || this.#promisedTo) return;
    this.#promisedTo = name;
    this.#store();
  }

  /** Runs once the term and vote as they are now are on disk. Actions run in the order given. */
  whenDurable(action: () => void): void {
    this.#writer.whenDurable(action);
  }

  #store(): void {
    this.#writer.write(hardStateCodec.encode({ term: this.#term, vote: this.#promisedTo ?? null }));
  }

  #replaceLeader(leader: string | undefined): void {
    if (leader === this.#leader) return;
    this.#leader = leader;
    this.leaderChanged(leader);
  }
}
