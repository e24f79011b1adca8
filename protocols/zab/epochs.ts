import type { NodeEnv } from '../../lib/consensus/io/node-env.js';
import type { ReplicatedLog } from '../../lib/consensus/log/replicated-log.js';
import { epochsCodec, HardStateWriter } from '../../lib/consensus/log/hard-state.js';
import { decodeStored } from '../../lib/consensus/log/records.js';
import { invariant } from '../../lib/core/errors.js';
import type { AtomicRecord } from '../../lib/storage/types.js';
import type { Credentials } from './messages.js';
import { lastZxid, MAX_UINT32 } from './zxid.js';

/** ZAB's acceptedEpoch and currentEpoch, which are one atomic record on disk, and this member's current leader. */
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
    // The log can be ahead of the stored epoch: after a restore from a backup, or a crash during a forced recovery.
    this.#accepted = Math.max(stored?.acceptedEpoch ?? 0, log.last.term);
    this.#current = stored?.currentEpoch ?? 0;
    this.#writer = new HardStateWriter(hardState);
  }

  /** The highest epoch promised. This member never again follows a leader of a lower epoch. */
  get acceptedEpoch(): number {
    return this.#accepted;
  }

  /**
   * The epoch of the last leader whose history this member holds. Capped, because a later leader
   * may have truncated that history.
   */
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

  /**
   * Call only once the leader's history is durable here. Otherwise a crash could leave a new epoch on an old history.
   */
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
