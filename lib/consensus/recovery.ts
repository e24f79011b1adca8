import { comparePositions } from '../storage/position.js';
import { planRecovery, type RecoveryPlan, type Survivor } from './survey.js';
import type { Voter, Configuration } from './voters.js';
import type { Recovery } from '../core/services/consensus.js';
import { QuorateError } from '../core/errors.js';
import type { Member } from '../core/member.js';
import type { Context } from './context.js';
import type { CommonHeader, Sender } from './messages.js';

/** Long enough for every survivor to be found, and for a majority that exists to elect a leader. */
const SURVEY_TIMEOUTS = 3;
const ORDER_TIMEOUTS = 8;

interface Attempt {
  readonly commit: boolean;
  /** As they were before any fork. */
  readonly voters: Configuration;
  readonly own: Survivor;
  readonly survivors: Map<string, Survivor>;
  plan?: RecoveryPlan;
  ticks: number;
  ended(outcome: Recovery | QuorateError): void;
}

const summaryOf = ({ from, index, time, voters, lostVoters }: Recovery): Recovery => ({
  from,
  index,
  time,
  voters,
  lostVoters,
});

type Report = Pick<Survivor, 'time' | 'hasLeader' | 'mayStand'>;

const survivorOf = (
  name: string,
  { disk, term, last, whole }: Sender,
  { time, hasLeader, mayStand }: Report,
): Survivor => ({
  name,
  disk,
  term,
  last,
  whole,
  mayStand,
  time,
  hasLeader,
});

/** Goes on without a lost majority: the survivor with the best log forks a new cluster from it. */
export class ForcedRecovery {
  readonly #attempts = new Set<Attempt>();

  constructor(
    private readonly context: Context,
    private readonly leadFork: (seats: readonly Voter[], afterTerm: number) => void,
  ) {}

  begin(commit: boolean, ended: Attempt['ended']): void {
    const { seated } = this.context;
    if (seated)
      this.#attempts.add({
        commit,
        voters: seated,
        own: this.#self(),
        survivors: new Map(),
        ticks: 0,
        ended,
      });
    else
      ended(
        new QuorateError(
          'CHANGE_REFUSED',
          'This member holds no state. Force the recovery at one that does.',
        ),
      );
  }

  receive(sender: Member, header: CommonHeader<'survey' | 'survivor' | 'force'>): void {
    const { context } = this;
    if (header.from.lineage.clusterId !== context.lineage.clusterId) return;
    if (header.type === 'force') return this.#force(header);
    if (header.type === 'survey')
      return context.send(sender, { type: 'survivor', from: context.from, ...this.#ownReport() });
    const survivor = survivorOf(sender.name, header.from, header);
    for (const { survivors } of this.#attempts) survivors.set(sender.name, survivor);
  }

  tick(): void {
    for (const attempt of this.#attempts) {
      const outcome = this.context.rivalry.error ?? this.#advance(attempt);
      if (!outcome) continue;
      this.#attempts.delete(attempt);
      attempt.ended(outcome);
    }
  }

  abandon(): void {
    for (const attempt of this.#attempts)
      attempt.ended(new QuorateError('CHANGE_REFUSED', 'The group was reset meanwhile.'));
  }

  #advance(attempt: Attempt): Recovery | QuorateError | undefined {
    const { context } = this;
    const { seated, lineage, timeoutTicks } = context;
    if (lineage.clusterId !== attempt.voters.clusterId || !seated)
      return lineage.established ? this.#outcomeOfFork(attempt) : this.#giveUpIfLate(attempt);
    if (++attempt.ticks <= SURVEY_TIMEOUTS * timeoutTicks) {
      // Asking for a name that is not there starts a search.
      for (const name of context.names) if (name !== context.stack.name) context.link.peer(name);
      for (const peer of context.link.peers()) context.send(peer, { type: 'survey', from: context.from });
      return undefined;
    }

    const own = this.#self();
    const plan = attempt.plan ?? planRecovery(seated, [own, ...attempt.survivors.values()]);
    if (plan instanceof QuorateError) return plan;
    if (!attempt.commit) return summaryOf(plan);
    attempt.plan = plan;
    const { last } = attempt.survivors.get(plan.from) ?? own;
    const order = { type: 'force', from: context.from, seats: plan.seats, term: plan.term, last } as const;
    const peer = plan.from === context.stack.name ? undefined : context.link.peer(plan.from);
    if (plan.from === context.stack.name) this.#force(order);
    else if (peer) context.send(peer, order);
    return this.#giveUpIfLate(attempt);
  }

  /** Another survivor, asked at the same moment, may have come to the same plan first. */
  #outcomeOfFork({ commit, plan, voters, own, survivors }: Attempt): Recovery | QuorateError {
    const outcome = plan ?? (commit ? planRecovery(voters, [own, ...survivors.values()]) : undefined);
    return outcome &&
      !(outcome instanceof QuorateError) &&
      outcome.index === this.context.lineage.forkAt.index
      ? summaryOf(outcome)
      : new QuorateError('CHANGE_REFUSED', 'Another member has just forced the recovery.');
  }

  #self(): Survivor {
    return survivorOf(this.context.stack.name, this.context.from, this.#ownReport());
  }

  #giveUpIfLate(attempt: Attempt): QuorateError | undefined {
    // The fork commits only once the survivors have caught up with it, which takes as long as it takes.
    const isUnderWay =
      this.context.state.leader() !== undefined &&
      this.context.lineage.clusterId !== attempt.voters.clusterId;
    if (isUnderWay || ++attempt.ticks < (SURVEY_TIMEOUTS + ORDER_TIMEOUTS) * this.context.timeoutTicks)
      return undefined;
    return new QuorateError(
      'OUTCOME_UNKNOWN',
      'The survivors changed while the recovery ran. Look at status(), and force it again if there is no leader.',
    );
  }

  #ownReport(): Report {
    const { history, state, franchise } = this.context;
    return {
      time: history.latestTime,
      hasLeader: state.leader() !== undefined,
      mayStand: franchise.mayStand,
    };
  }

  /** An order that is late, or repeated, finds the log or the leader changed. */
  #force({ seats, term, last }: CommonHeader<'force'>): void {
    const { history, state, stack } = this.context;
    if (state.leader() || comparePositions(last, history.log.last) !== 0) return;
    const voters = seats.map(({ name }) => name).join(', ');
    const message = `Forced to go on with the voters ${voters}. Whatever was acknowledged after this member's last entry is lost.`;
    stack.log.warn({ lastIndex: last.index, lastTime: history.latestTime }, message);
    this.leadFork(seats, term);
  }
}
