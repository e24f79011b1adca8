import { compactIfSlice, expand, type CompactBytes } from '../../../lib/util/compact-bytes.js';
import type { Consensus } from '../../../lib/core/services/consensus.js';
import type { Env } from '../../../lib/core/env.js';
import { limits } from '../../../lib/core/limits.js';
import { Queue } from '../../../lib/util/queue.js';
import { TickProposer } from './tick-proposer.js';
import { CheckpointWriter } from './checkpoint-writer.js';
import { parseProposal, type CommandsHeader, type Proposal } from '../state/entries.js';
import type { Executor } from '../state/executor.js';
import { SessionExpiry } from './session-expiry.js';
import { SizeMeter } from './size-meter.js';

/** Proposals beyond this backlog are dropped. Their senders will resend them. */
export const MAX_BACKLOG_BYTES = 64 * 2 ** 20;

const costOf = (data: CompactBytes): number => data.length + limits.itemOverheadBytes;

/** What REPLICA does only at the leader, for one term: it passes members' proposals to consensus, and makes its own. */
export class Leader {
  readonly sessions: SessionExpiry;
  readonly checkpoints: CheckpointWriter;
  readonly sizeMeter: SizeMeter;
  readonly #tickProposer: TickProposer;
  /** The proposals that consensus could not take yet. */
  readonly #backlog = new Queue<{ readonly data: CompactBytes; readonly count: number }>();
  #backlogBytes = 0;
  /** By session, the latest unbroken range of sequence numbers that this leader has accepted. */
  readonly #taken = new Map<number, { first: number; last: number }>();

  constructor(
    { clock, memory }: Pick<Env, 'clock' | 'memory'>,
    private readonly consensus: Consensus,
    private readonly executor: Pick<Executor, 'state' | 'dueAt' | 'refusals'>,
  ) {
    this.sessions = new SessionExpiry(clock, consensus, () => executor.state.sessions);
    this.checkpoints = new CheckpointWriter(clock, consensus, () => executor.state);
    this.sizeMeter = new SizeMeter(clock, memory, consensus, executor);
    this.#tickProposer = new TickProposer(clock, consensus, () => executor.dueAt);
  }

  /** Returns false if the proposal is malformed. In the log, such a proposal would stop every member. */
  propose(proposal: Proposal): boolean {
    const header = parseProposal(proposal)?.header;
    if (!header || this.#backlogBytes >= MAX_BACKLOG_BYTES) return header !== undefined;
    if ('targets' in header && !this.#take(header, proposal.count)) return true;
    this.checkpoints.beforeProposal();
    const { data, count } = proposal;
    this.#drainBacklog();
    if (this.#backlog.length === 0 && this.consensus.propose(data, count)) return true;
    this.#backlog.push({ data: compactIfSlice(data), count });
    this.#backlogBytes += costOf(data);
    return true;
  }

  /** Entries have been applied, or consensus has become able to take more. */
  resume(): void {
    this.#drainBacklog();
    this.#tickProposer.review();
    this.checkpoints.review();
  }

  tick(): void {
    const { sessions } = this.executor.state;
    this.sessions.tick();
    this.checkpoints.tick();
    for (const id of this.#taken.keys()) if (!sessions.get(id)) this.#taken.delete(id);
  }

  end(): void {
    this.#tickProposer.cancel();
    this.checkpoints.end();
    this.sizeMeter.end();
  }

  #drainBacklog(): void {
    for (let next; (next = this.#backlog.at(0)); this.#backlog.shift()) {
      if (!this.consensus.propose(expand(next.data), next.count)) return;
      this.#backlogBytes -= costOf(next.data);
    }
  }

  /**
   * Returns false for a duplicate of a batch that this leader has accepted. The executor would skip the duplicate
   * anyway, so this only saves writes. That matters because resends come when the disks are slow, and would slow them
   * further.
   */
  #take({ session, firstSeq }: CommandsHeader, count: number): boolean {
    const range = this.#taken.get(session);
    const last = firstSeq + count - 1;
    if (range && firstSeq >= range.first && last <= range.last) return false;
    this.#taken.set(session, { first: range?.last === firstSeq - 1 ? range.first : firstSeq, last });
    return true;
  }
}
