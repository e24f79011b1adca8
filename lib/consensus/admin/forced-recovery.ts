import { comparePositions } from '../../storage/position.js';
import { planRecovery, type RecoveryPlan, type Survivor } from './recovery-plan.js';
import type { Voter, Configuration } from '../voters/configuration.js';
import type { Recovery } from '../../core/services/consensus.js';
import { QuorateError } from '../../core/errors.js';
import type { Member } from '../../core/member.js';
import type { Logger } from '../../core/env.js';
import type { ClusterState } from '../cluster/cluster-state.js';
import type { CommonHeader, SenderInfo } from '../io/messages.js';
import type { Peers } from '../io/peers.js';
import type { Timeouts } from '../io/timeouts.js';

/**
 * The length of the poll, in election timeouts. Every survivor must be found, and a majority that
 * still exists must have time to elect a leader.
 */
const POLL_TIMEOUTS = 3;
/** How many more election timeouts the chosen survivor gets to fork. */
const ORDER_TIMEOUTS = 8;

interface Attempt {
  /** False for a dry run, which only reports the plan. */
  readonly commit: boolean;
  /** The configuration when the attempt began, before any fork. */
  readonly configuration: Configuration;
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

type Report = Pick<Survivor, 'time' | 'hasLeader' | 'canCampaign'>;

const survivorOf = (
  name: string,
  { disk, term, last, intact }: SenderInfo,
  { time, hasLeader, canCampaign }: Report,
): Survivor => ({
  name,
  disk,
  term,
  last,
  intact,
  canCampaign,
  time,
  hasLeader,
});

/** Recovers from the loss of a majority: the survivor with the most up-to-date log forks a new cluster. */
export class ForcedRecovery {
  readonly #attempts = new Set<Attempt>();

  constructor(
    private readonly logger: Logger,
    private readonly peers: Peers,
    private readonly timeouts: Pick<Timeouts, 'quorumTicks'>,
    private readonly cluster: Pick<ClusterState, 'configuration' | 'lineage' | 'voterNames'>,
    private readonly node: {
      /** This member's answer to a `recoveryPoll`. */
      report(): Report;
      leadFork(voters: readonly Voter[], afterTerm: number): void;
    },
  ) {}

  begin(commit: boolean, ended: Attempt['ended']): void {
    const { configuration } = this.cluster;
    if (configuration)
      this.#attempts.add({
        commit,
        configuration,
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

  receive(sender: Member, header: CommonHeader<'recoveryPoll' | 'recoveryReport' | 'forceRecovery'>): void {
    const { peers, cluster } = this;
    if (header.from.lineage.clusterId !== cluster.lineage.clusterId) return;
    if (header.type === 'forceRecovery') return this.#force(header);
    if (header.type === 'recoveryPoll')
      return peers.send(sender, { type: 'recoveryReport', from: peers.from, ...this.node.report() });
    const survivor = survivorOf(sender.name, header.from, header);
    for (const { survivors } of this.#attempts) survivors.set(sender.name, survivor);
  }

  /** `stopError` is set if the cluster has lost to a rival. */
  tick(stopError: QuorateError | undefined): void {
    for (const attempt of this.#attempts) {
      const outcome = stopError ?? this.#advance(attempt);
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
    const { peers, cluster } = this;
    const { configuration, lineage } = cluster;
    if (lineage.clusterId !== attempt.configuration.clusterId || !configuration)
      return lineage.established ? this.#outcomeOfFork(attempt) : this.#giveUpIfLate(attempt);
    if (++attempt.ticks <= POLL_TIMEOUTS * this.timeouts.quorumTicks) {
      // `find` starts a search for a voter that is not connected.
      for (const name of cluster.voterNames) peers.find(name);
      for (const peer of peers.all()) peers.send(peer, { type: 'recoveryPoll', from: peers.from });
      return undefined;
    }

    const own = this.#self();
    const plan = attempt.plan ?? planRecovery(configuration, [own, ...attempt.survivors.values()]);
    if (plan instanceof QuorateError) return plan;
    if (!attempt.commit) return summaryOf(plan);
    attempt.plan = plan;
    const { last } = attempt.survivors.get(plan.from) ?? own;
    const order = {
      type: 'forceRecovery',
      from: peers.from,
      voters: plan.newVoters,
      term: plan.term,
      last,
    } as const;
    const peer = peers.find(plan.from);
    if (plan.from === peers.self) this.#force(order);
    else if (peer) peers.send(peer, order);
    return this.#giveUpIfLate(attempt);
  }

  /** The result once a fork is established. Another survivor may have carried out the same plan first. */
  #outcomeOfFork({ commit, plan, configuration, own, survivors }: Attempt): Recovery | QuorateError {
    const outcome = plan ?? (commit ? planRecovery(configuration, [own, ...survivors.values()]) : undefined);
    return outcome &&
      !(outcome instanceof QuorateError) &&
      outcome.index === this.cluster.lineage.forkAt.index
      ? summaryOf(outcome)
      : new QuorateError('CHANGE_REFUSED', 'Another member has just forced the recovery.');
  }

  #self(): Survivor {
    return survivorOf(this.peers.self, this.peers.from, this.node.report());
  }

  #giveUpIfLate(attempt: Attempt): QuorateError | undefined {
    // The fork commits only once the survivors have caught up. That has no time limit while the fork has a leader.
    const isUnderWay =
      this.node.report().hasLeader && this.cluster.lineage.clusterId !== attempt.configuration.clusterId;
    if (isUnderWay || ++attempt.ticks < (POLL_TIMEOUTS + ORDER_TIMEOUTS) * this.timeouts.quorumTicks)
      return undefined;
    return new QuorateError(
      'OUTCOME_UNKNOWN',
      'The survivors changed while the recovery ran. Look at status(), and force it again if there is no leader.',
    );
  }

  /** Leads the fork. A late or repeated `forceRecovery` is ignored, because the log has changed or a leader exists. */
  #force({ voters, term, last }: CommonHeader<'forceRecovery'>): void {
    const own = this.#self();
    if (own.hasLeader || comparePositions(last, own.last) !== 0) return;
    const names = voters.map(({ name }) => name).join(', ');
    const message = `Forced to go on with the voters ${names}. Whatever was acknowledged after this member's last entry is lost.`;
    this.logger.warn({ lastIndex: last.index, lastTime: own.time }, message);
    this.node.leadFork(voters, term);
  }
}
