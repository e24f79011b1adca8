import { join } from 'node:path';
import { QuorateError } from '../core/errors.js';
import type { OptionProblem, OptionsOf } from '../core/layer.js';
import { option } from '../core/options.js';
import { SEGMENT_BYTES_MAX } from '../storage/log/segment-format.js';
import { asPathSegment } from '../util/path-segment.js';

export const consensusOptions = {
  members: option
    .names()
    .optional()
    .describe(
      'The names of the voters that found the cluster. Give each member the same list. Once the cluster exists, its log says who votes.',
    ),
  check_members: option
    .flag()
    .default(true)
    .describe('Refuses to start if `members` has been edited, since that does not change the voters.'),
  learner: option
    .flag()
    .default(false)
    .describe(
      'This member joins a running cluster without a vote, and never founds one. `addVoter` can give it a vote, except in an elastic group.',
    ),
  never_found: option
    .flag()
    .default(false)
    .describe(
      'An empty member with this option only joins an existing cluster. It founds one only if you run `quorate members found`.',
    ),
  data_dir: option
    .text()
    .optional()
    .describe(
      "This member's own directory. Without it, `quorate-data/NAME` in the working directory. In an elastic group, the one directory that all workers of a host share. Without it, that group keeps nothing on disk.",
    ),
  storage: option
    .choice('disk', 'memory')
    .default('disk')
    .describe(
      'Where the log and the snapshots are kept. With `memory`, a member that restarts is empty, and the state lasts only while a majority runs, unless an elastic group has a `data_dir`.',
    ),
  heartbeat_interval: option.duration().default(100).describe('The time between heartbeats of the leader.'),
  election_timeout: option
    .duration()
    .default(600)
    .describe(
      "A follower that hears nothing from the leader for this long starts an election. If the leader's process dies, it does so at once.",
    ),
  founding_wait: option
    .duration({ min: 0 })
    .optional()
    .describe(
      'How long a member listens for an existing cluster before it founds one. The default is 0.75 s, or 3 s for a lone founder. A member on loopback with no `hosts` does not wait.',
    ),
  max_log_size: option
    .size()
    .default(16_000_000)
    .describe('A snapshot is taken when the log has grown by this, or by the size of the last snapshot.'),
  max_log_entries: option
    .integer({ min: 1, max: Number.MAX_SAFE_INTEGER })
    .optional()
    .describe(
      'A snapshot is also taken after this many commands, while the state is smaller than `max_log_size`.',
    ),
  remember_commits: option
    .flag()
    .default(true)
    .describe(
      'Records how far the log is committed. After a restart, the member applies that much even with no leader, so local reads see it.',
    ),
  segment_size: option
    .size({ max: SEGMENT_BYTES_MAX })
    .default(8_000_000)
    .describe(
      'The size of one log file. Each member takes off up to a quarter, so that members begin new files at different times.',
    ),
};

export type ConsensusOptions = OptionsOf<typeof consensusOptions> & {
  /** Members that never vote, where the protocol has such a list. */
  readonly observers?: readonly string[] | undefined;
};

export const directoryOf = (name: string, options: ConsensusOptions): string =>
  options.data_dir ?? join('quorate-data', asPathSegment(name));

/** The directory that the workers of an elastic group share. It has a meaning only under PRIMARY. */
export const sharedDirectoryOf = ({ storage, data_dir: path }: ConsensusOptions): string | undefined =>
  storage === 'memory' ? path : undefined;

export function checkMemberName(
  protocol: string,
  name: string,
  { members, learner, observers }: ConsensusOptions,
): void {
  if (learner || !members || members.includes(name) || observers?.includes(name)) return;
  throw new QuorateError(
    'BAD_OPTION',
    `This member is named "${name}", which is not among ${protocol}'s members (${members.join(', ')}). Pass one of those as its name, or set "learner" to join a running cluster${protocol === 'ZAB' ? ', or list it in "observers"' : ''}.`,
  );
}

export function checkConsensusOptions(options: ConsensusOptions): OptionProblem | undefined {
  const { heartbeat_interval: heartbeatMs, election_timeout: timeoutMs } = options;
  if (timeoutMs >= 3 * heartbeatMs) return undefined;
  return {
    option: 'election_timeout',
    message: `With ${timeoutMs} ms, one late heartbeat would start an election. Make it at least three times the heartbeat_interval of ${heartbeatMs} ms.`,
  };
}
