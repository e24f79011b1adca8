import { positionSchema as position } from '../../lib/storage/position.js';
import { commonHeader, from, termStartsSchema } from '../../lib/consensus/io/messages.js';
import { batchesSchema } from '../../lib/consensus/log/entry-batches.js';
import { pieceSchema } from '../../lib/consensus/log/snapshot-transfer.js';
import type { VariantOf } from '../../lib/core/schema.js';

export const raftHeader = {
  /**
   * A pre-vote has a `round` above 0, and asks about the term after the sender's. Since it carries the
   * sender's real term, its answer is never out of date. A founder lists the voters that it has in mind.
   */
  requestVote: { from, round: 'long', founders: ['string'] },
  /** `time`: the log's time as the voter has it from a leader, or 0. */
  vote: { from, round: 'long', granted: 'boolean', time: 'long' },

  termStarts: { from, ...termStartsSchema },
  /** The paper's AppendEntries. `attempt` numbers the leader's tries at finding where the two logs agree. */
  append: { from, attempt: 'long', previous: position, commit: 'long', batches: batchesSchema },
  /** `match`: up to here the follower's log is the leader's, and durable. */
  appended: { from, match: 'long' },
  /** `hint`: the last position at which the two logs may agree. */
  rejected: { from, attempt: 'long', hint: position },

  /** `time`: what the leader would write into the log now. */
  heartbeat: { from, commit: 'long', round: 'long', time: 'long', failuresTolerated: 'int' },
  heartbeatResponse: { from, match: 'long', round: 'long' },

  /** The paper's InstallSnapshot. */
  snapshot: { from, piece: pieceSchema },
  snapshotAck: { from, transfer: 'long', number: 'long' },

  /** The answer to a leader or candidate that cannot be followed: for its cluster if `foreign`, or for its term. */
  refusal: { from, foreign: 'boolean' },
  /** From a member that cannot campaign. Its arrival alone tells a leader of its sender. */
  hello: { from },

  ...commonHeader,
} as const;

export type RaftHeader = typeof raftHeader;
export type Header<Type extends keyof RaftHeader = keyof RaftHeader> = VariantOf<RaftHeader, Type>;

/** These keep their order, and wait their turn behind bulk data. The others overtake them, and may be lost. */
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
