import { compactIfSlice, expand, type CompactBytes } from '../../../lib/util/compact-bytes.js';
import type { Consensus } from '../../../lib/core/services/consensus.js';
import type { Clock } from '../../../lib/util/clock.js';
import { limits } from '../../../lib/core/limits.js';
import { Queue } from '../../../lib/util/queue.js';
import { Alarm } from './tick-proposer.js';
import { CheckpointWriter } from './checkpoint-writer.js';
import { parseProposal, type CommandsHead, type Proposal } from '../state/entries.js';
import type { Executor } from '../state/executor.js';
import { SessionKeeper } from './session-expiry.js';

/** More is dropped. Its senders send it again. */
export const MAX_BACKLOG_BYTES = 64 * 2 ** 20;

const costOf = (data: CompactBytes): number => data.length + limits.itemOverheadBytes;

/** What REPLICA does during one leadership of this member: takes proposals, and watches sessions and the time. */
export class LeaderDuties {
  readonly sessions: SessionKeeper;
  readonly checkpoints: CheckpointWriter;
  readonly #alarm: Alarm;
  /** What consensus could not take yet. */
  readonly #backlog = new Queue<{ readonly data: CompactBytes; readonly count: number }>();
  #backlogBytes = 0;
  /** By session, the latest unbroken range of command numbers that we have taken. */
  readonly #taken = new Map<number, { first: number; last: number }>();

  constructor(
    clock: Clock,
    private readonly consensus: Consensus,
    private readonly executor: Executor,
  ) {
    this.sessions = new SessionKeeper(clock, consensus, () => executor.state.sessions);
    this.checkpoints = new CheckpointWriter(clock, consensus, () => executor.state);
    this.#alarm = new Alarm(clock, consensus, () => executor.dueAt);
  }

  /** False if it is malformed. Once in the log, it would stop every member. */
  propose(proposal: Proposal): boolean {
    const head = parseProposal(proposal)?.head;
    if (!head || this.#backlogBytes >= MAX_BACKLOG_BYTES) return head !== undefined;
    if ('targets' in head && !this.#take(head, proposal.count)) return true;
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
    this.#alarm.review();
    this.checkpoints.review();
  }

  tick(): void {
    const { sessions } = this.executor.state;
    this.sessions.tick(sessions);
    this.checkpoints.tick();
    for (const id of this.#taken.keys()) if (!sessions.get(id)) this.#taken.delete(id);
  }

  end(): void {
    this.#alarm.cancel();
    this.checkpoints.end();
  }

  #drainBacklog(): void {
    for (let next; (next = this.#backlog.at(0)); this.#backlog.shift()) {
      if (!this.consensus.propose(expand(next.data), next.count)) return;
      this.#backlogBytes -= costOf(next.data);
    }
  }

  /**
   * False for a copy of what is already on its way. Copies would do no harm in the log, but they come when
   * the disks are slow, and would slow them further.
   */
  #take({ session, firstSeq }: CommandsHead, count: number): boolean {
    const range = this.#taken.get(session);
    const last = firstSeq + count - 1;
    if (range && firstSeq >= range.first && last <= range.last) return false;
    this.#taken.set(session, { first: range?.last === firstSeq - 1 ? range.first : firstSeq, last });
    return true;
  }
}
