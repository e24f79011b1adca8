import type { Logger } from '../../core/env.js';
import { describeMissing, type Bootstrap } from '../cluster/bootstrap.js';
import type { ClusterState } from '../cluster/cluster-state.js';
import type { Rivals } from '../cluster/rivals.js';
import type { SenderInfo } from '../io/messages.js';
import type { Peers } from '../io/peers.js';
import type { CommitMark } from '../log/commit-mark.js';
import { namesOf, VACANT } from '../voters/configuration.js';

const WARN_AFTER_MS = 5000;

/** Why a group with a shared directory has no leader. `path` is undefined at a member that never takes the directory. */
const describeAbsentHolder = (path: string | undefined, lastHolder?: string): string =>
  (path === undefined
    ? 'The worker that holds the data directory leads, and none answers. If none runs, start one that has data_dir and is no learner.'
    : `Another process holds the lock of ${path}, and does not answer as the leader. It may still be reading the directory, have logged why it cannot use it, or be of another project or cluster. Never delete the lock file.`) +
  ` If it is frozen or hung, kill it, and another worker takes over.${lastHolder === undefined ? '' : ` The last leader was ${lastHolder}.`}`;

/** Tells the operator what keeps this member from a working cluster. */
export class Diagnosis {
  readonly #warnAfterTicks: number;
  #leaderlessTicks = 0;
  #votelessTicks = 0;
  /** What each voter last said of its disk and its log. */
  readonly #heard = new Map<string, Pick<SenderInfo, 'disk' | 'intact'>>();

  constructor(
    private readonly logger: Logger,
    private readonly peers: Pick<Peers, 'self' | 'from' | 'isPresent'>,
    private readonly cluster: ClusterState,
    private readonly commitMark: Pick<CommitMark, 'isAheadOfLog' | 'known'>,
    private readonly bootstrap: Pick<Bootstrap, 'obstacle'>,
    private readonly rivals: Pick<Rivals, 'whyYielding'>,
    heartbeatMs: number,
    /** Set at a worker that waits for a shared directory. A learner never takes it, and has no `path`. */
    private readonly awaited: { readonly path: string | undefined } | undefined,
  ) {
    this.#warnAfterTicks = Math.ceil(WARN_AFTER_MS / heartbeatMs);
  }

  heardFrom(name: string, from: SenderInfo): void {
    if (this.cluster.voterNames.includes(name)) this.#heard.set(name, from);
  }

  tick(hasLeader: boolean): void {
    const { logger, peers } = this;
    const { configuration, voterNames, isFounder } = this.cluster;
    this.heardFrom(peers.self, peers.from);
    for (const name of this.#heard.keys()) if (!voterNames.includes(name)) this.#heard.delete(name);
    this.#leaderlessTicks = hasLeader ? 0 : this.#leaderlessTicks + 1;
    // With a voter policy there are no voter names before the founding, and the policy logs its own warning.
    if (this.#leaderlessTicks === this.#warnAfterTicks && (voterNames.length > 0 || this.awaited))
      logger.warn({}, this.whyLeaderless());
    const lacksVote = configuration && isFounder && !voterNames.includes(peers.self);
    if (lacksVote && ++this.#votelessTicks === this.#warnAfterTicks) {
      logger.warn(
        {},
        `This member serves, but is not among the voters (${voterNames.join(', ')}). Call addVoter, or set "learner".`,
      );
    }
  }

  whyLeaderless(): string {
    const { peers, commitMark } = this;
    const { voterNames, configuration, policy, isFounder } = this.cluster;
    const { whyYielding } = this.rivals;
    if (whyYielding) return whyYielding;
    if (this.awaited || (this.cluster.hasDirectoryVoter && !this.cluster.isVoter))
      return describeAbsentHolder(this.awaited?.path, voterNames[0]);
    if (policy && voterNames.length === 0) return policy.whyUnfounded();
    const obstacle = !configuration && isFounder && this.bootstrap.obstacle((name) => peers.isPresent(name));
    if (obstacle) return obstacle;
    const missing = voterNames.filter((name) => !peers.isPresent(name));
    const vacant = namesOf({
      voters: (configuration?.voters ?? []).filter(
        ({ name, disk }) => disk === VACANT || disk !== (this.#heard.get(name)?.disk ?? disk),
      ),
    });
    const doubtful = [...this.#heard].flatMap(([name, { intact }]) => (intact ? [] : name)).sort();
    return [
      `There is no leader. It takes a majority of ${voterNames.join(', ')}.`,
      missing.length > 0 && describeMissing(missing),
      vacant.length > 0 && `No vote yet, until a leader admits them: ${vacant.join(', ')}.`,
      doubtful.length > 0 &&
        `The log at ${doubtful.join(', ')} may have lost its last writes, so it takes a majority of the others, or all voters.`,
      commitMark.isAheadOfLog &&
        `The log is committed up to index ${commitMark.known.index} and ends at ${peers.from.last.index} here, so only a member that holds the rest can lead.`,
      configuration && 'If the majority is lost for good, see forceQuorum.',
    ]
      .filter(Boolean)
      .join(' ');
  }
}
