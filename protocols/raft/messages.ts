import { positionSchema as position } from '../../lib/storage/position.js';
import { commonHeader, from, heartbeatSchema, termStartsSchema } from '../../lib/consensus/io/messages.js';
import { batchesSchema } from '../../lib/consensus/log/entry-batches.js';
import { pieceSchema } from '../../lib/consensus/log/snapshot-transfer.js';
import type { VariantOf } from '../../lib/core/schema.js';

export const raftHeader = {
  /**
   * The paper's RequestVote. A `round` above 0 makes it a pre-vote for the term after the sender's.
   * A pre-vote carries the sender's real term, so it raises no voter's term beyond that. `founders`
   * lists the proposed voters if the sender's log is empty.
   */
  requestVote: { from, round: 'long', founders: ['string'] },
  /** `time`: the log's time as the voter learnt it from a leader, or 0. */
  vote: { from, round: 'long', granted: 'boolean', time: 'long' },

  termStarts: { from, ...termStartsSchema },
  /** The paper's AppendEntries. `attempt` numbers the leader's tries at finding where the two logs agree. */
  append: { from, attempt: 'long', previous: position, commit: 'long', batches: batchesSchema },
  /** `match`: the follower's log matches the leader's, and is durable, up to this index. */
  appended: { from, match: 'long' },
  /** `hint`: the last position at which the two logs may agree. */
  rejected: { from, attempt: 'long', hint: position },

  heartbeat: { from, commit: 'long', ...heartbeatSchema },
  heartbeatResponse: { from, match: 'long', round: 'long' },

  /** The paper's InstallSnapshot. */
  snapshot: { from, piece: pieceSchema },
  snapshotAck: { from, transfer: 'long', number: 'long' },

  /** Refuses a leader or candidate. The reason is its cluster if `foreign` is set, and otherwise its stale term. */
  refusal: { from, foreign: 'boolean' },
  /** From a member that has no leader and cannot campaign. Its arrival makes the sender known to the leader. */
  hello: { from },

  ...commonHeader,
} as const;

export type RaftHeader = typeof raftHeader;
export type Header<Type extends keyof RaftHeader = keyof RaftHeader> = VariantOf<RaftHeader, Type>;

/** These messages are ordered, and queue behind bulk data. All others overtake bulk data, and may be lost. */
const ON_LINK: ReadonlySet<Header['type']> = new Set([
  'termStarts',
  'append',
  'appended',
  'rejected',
  'snapshot',
  'snapshotAck',
  'adminRequest',
  'adminReply',
]);

export const laneOf = ({ type }: Header): 'link' | 'urgent' => (ON_LINK.has(type) ? 'link' : 'urgent');
