import { comparePositions } from '../../storage/position.js';
import type { SenderInfo } from '../io/messages.js';
import type { CommitMark } from '../log/commit-mark.js';
import type { LogIntegrity } from '../log/log-integrity.js';
import type { ReplicatedLog } from '../log/replicated-log.js';
import { countVotes, majorityOf, type Vote, type Voter } from '../voters/configuration.js';
import type { Bootstrap } from './bootstrap.js';
import type { ClusterState } from './cluster-state.js';
import type { Rivals } from './rivals.js';

/** The members that have voted for a candidate, by name, each with the sender information of its vote. */
export type Votes = Map<string, SenderInfo>;

/** Who may campaign, and whose vote counts: the voters, or the listed founders while there are none. */
export class ElectionRules {
  constructor(
    private readonly cluster: ClusterState,
    private readonly log: Pick<ReplicatedLog, 'last'>,
    private readonly commitMark: Pick<CommitMark, 'isAheadOfLog' | 'acknowledgements'>,
    private readonly integrity: Pick<LogIntegrity, 'isStarting'>,
    private readonly bootstrap: Pick<Bootstrap, 'isWilling'>,
    private readonly rivals: Pick<Rivals, 'isOutranked'>,
  ) {}

  get canCampaign(): boolean {
    const { cluster, commitMark } = this;
    if (!cluster.configuration) return this.bootstrap.isWilling && cluster.isFounder;
    // Under a policy, an observer is a voter only if no other member has its entries. It must then be able to lead.
    const mayLead = !cluster.self.isObserver || cluster.policy !== undefined;
    return cluster.isVoter && mayLead && !commitMark.isAheadOfLog && !this.rivals.isOutranked;
  }

  /** The members to ask for their votes. */
  get voterNames(): readonly string[] {
    return this.cluster.voterNames;
  }

  /** Whether these votes elect this member. */
  isQuorum(votes: Votes): boolean {
    const { configuration, founders, quorumVoters } = this.cluster;
    if (!configuration)
      return (
        this.bootstrap.isWilling &&
        founders.filter((name) => votes.has(name)).length >= majorityOf(founders.length)
      );
    const result = countVotes(configuration, quorumVoters, (voter) =>
      this.#weigh(votes.get(voter.name), voter),
    );
    // A lone voter waits for peers after a start. Its directory may be an older copy, from before voters were added.
    if (result === 'unanimous') return configuration.voters.length > 1 || !this.integrity.isStarting;
    return result === 'majority';
  }

  #weigh(vote: SenderInfo | undefined, { disk }: Voter): Vote {
    if (vote?.disk !== disk) return 'missing';
    // Ignore the vote if the voter knows of a commit beyond our log, since a leader must hold every committed
    // entry. The commits of a parent cluster do not count, because the fork may have given them up.
    const isOfParent = ![this.cluster.lineage.clusterId, ''].includes(vote.lineage.clusterId);
    if (!isOfParent && comparePositions(vote.committed, this.log.last) > 0) return 'missing';
    return vote.intact && this.commitMark.acknowledgements.lostBy(vote) === undefined
      ? 'granted'
      : 'doubtful';
  }
}
