import { HardStateWriter } from '../../lib/consensus/ballot-writer.js';
import { epochsCodec } from '../../lib/consensus/ballots.js';
import { decodeStored } from '../../lib/consensus/records.js';
import { invariant } from '../../lib/core/errors.js';
import type { Log, Storage } from '../../lib/storage/types.js';
import { MAX_UINT32 } from './zxid.js';

/** ZAB's two epochs, which are one atomic record on disk, and the leader that this member serves with. */
export class Epochs {
  #accepted: number;
  #current: number;
  #leader: string | undefined;
  readonly #log: Log;
  readonly #writer: HardStateWriter;

  constructor(
    { hardState, log }: Storage,
    private readonly leaderChanged: () => void,
  ) {
    const bytes = hardState.read();
    const stored = bytes && decodeStored(epochsCodec, bytes, 'The record of epochs');
    // A restored backup, or a forced leader's first record, brings its epoch with it.
    this.#accepted = Math.max(stored?.acceptedEpoch ?? 0, log.last.term);
    this.#current = stored?.currentEpoch ?? 0;
    this.#log = log;
    this.#writer = new HardStateWriter(hardState);
  }

  /** The highest epoch promised. No leader of a lower one is followed again. */
  get acceptedEpoch(): number {
    return this.#accepted;
  }

  /** The last leader whose history this member holds. A later leader may have cut that history back. */
  get currentEpoch(): number {
    return Math.min(this.#current, this.#log.last.term);
  }

  get isDurable(): boolean {
    return this.#writer.isDurable;
  }

  currentTerm(): number {
    return this.#accepted;
  }

  leader(): string | undefined {
    return this.#leader;
  }

  setLeader(leader: string | undefined): void {
    if (leader === this.#leader) return;
    this.#leader = leader;
    this.leaderChanged();
  }

  accept(epoch: number): void {
    invariant(
      epoch > this.#accepted && epoch <= MAX_UINT32,
      `Epoch ${epoch} cannot follow ${this.#accepted}.`,
    );
    this.setLeader(undefined);
    this.#accepted = epoch;
    this.#store();
  }

  /** Call it only once the accepted leader's history is durable here. */
  makeAcceptedCurrent(): void {
    if (this.#current === this.#accepted) return;
    this.#current = this.#accepted;
    this.#store();
  }

  whenDurable(action: () => void): void {
    this.#writer.whenDurable(action);
  }

  #store(): void {
    this.#writer.write(epochsCodec.encode({ acceptedEpoch: this.#accepted, currentEpoch: this.#current }));
  }
}
