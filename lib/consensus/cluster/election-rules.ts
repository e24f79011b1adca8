import { comparePositions } from '../../storage/position.js';
import type { SenderInfo } from '../io/messages.js';
import type { CommitMark } from '../log/commit-mark.js';
import type { LogIntegrity } from '../log/log-integrity.js';
import type { ReplicatedLog } from '../log/replicated-log.js';
import { countVotes, majorityOf, type Vote, type Voter } from '../voters/configuration.js';
import type { Bootstrap } from './bootstrap.js';
import type { ClusterState } from './cluster-state.js';
import type { Rivals } from './rivals.js';

/** By name, the members that have voted for a candidate, each with what it said of itself. */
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
    // A policy makes an observer a voter only when nobody else has its entries.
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
    // A lone voter's directory may be an older copy, from before the others were added.
    if (result === 'unanimous') return configuration.voters.length > 1 || !this.integrity.isStarting;
    return result === 'majority';
  }

  #weigh(vote: SenderInfo | undefined, { disk }: Voter): Vote {
    if (vote?.disk !== disk) return 'missing';
    // A voter that knows of a commit beyond our log proves that some voter has lost it.
    const isOfParent = ![this.cluster.lineage.clusterId, ''].includes(vote.lineage.clusterId);
    if (!isOfParent && comparePositions(vote.committed, this.log.last) > 0) return 'missing';
    return vote.intact && this.commitMark.acknowledgements.lostBy(vote) === undefined
      ? 'granted'
      : 'doubtful';
  }
}
