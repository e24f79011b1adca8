import type { NodeEnv } from '../../lib/consensus/io/node-env.js';
import type { ReplicatedLog } from '../../lib/consensus/log/replicated-log.js';
import { epochsCodec, HardStateWriter } from '../../lib/consensus/log/hard-state.js';
import { decodeStored } from '../../lib/consensus/log/records.js';
import { invariant } from '../../lib/core/errors.js';
import type { AtomicRecord } from '../../lib/storage/types.js';
import type { Credentials } from './messages.js';
import { lastZxid, MAX_UINT32 } from './zxid.js';

/** ZAB's two epochs, which are one atomic record on disk, and the leader that this member serves with. */
export class Epochs {
  #accepted: number;
  #current: number;
  #leader: string | undefined;
  readonly #writer: HardStateWriter;

  constructor(
    private readonly env: Pick<NodeEnv, 'run'>,
    hardState: AtomicRecord,
    private readonly log: ReplicatedLog,
    private readonly serverId: number,
    private readonly leaderChanged: () => void,
  ) {
    const bytes = hardState.read();
    const stored = bytes && decodeStored(epochsCodec, bytes, 'The record of epochs');
    // A restored backup, or a forced leader's first record, brings its epoch with it.
    this.#accepted = Math.max(stored?.acceptedEpoch ?? 0, log.last.term);
    this.#current = stored?.currentEpoch ?? 0;
    this.#writer = new HardStateWriter(hardState);
  }

  /** The highest epoch promised. No leader of a lower one is followed again. */
  get acceptedEpoch(): number {
    return this.#accepted;
  }

  /** The last leader whose history this member holds. A later leader may have cut that history back. */
  get currentEpoch(): number {
    return Math.min(this.#current, this.log.last.term);
  }

  get credentials(): Credentials {
    return { epoch: this.currentEpoch, zxid: lastZxid(this.log), serverId: this.serverId };
  }

  /** Whether the epochs and all of the log are on disk. */
  get isHistoryDurable(): boolean {
    return this.isDurable && this.log.durableIndex === this.log.last.index;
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

  /** Runs once the epochs as they are now are on disk. */
  whenDurable(action: () => void): void {
    this.#writer.whenDurable(() => this.env.run(action));
  }

  #store(): void {
    this.#writer.write(epochsCodec.encode({ acceptedEpoch: this.#accepted, currentEpoch: this.#current }));
  }
}
