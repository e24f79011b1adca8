import { pieceSchema } from '../../lib/consensus/snapshot-transfer.js';
import type { VariantOf } from '../../lib/core/schema.js';

const position = { term: 'long', index: 'long' } as const;

/** On every message. `cluster` is '' while the sender's log is empty. */
const from = { term: 'long', cluster: 'string', established: 'boolean', disk: 'string' } as const;

export const raftHeader = {
  /**
   * A pre-vote has a `round` above 0, and asks about the term after the sender's. Since it carries the
   * sender's real term, its answer is never out of date. A founder lists the voters that it has in mind.
   */
  requestVote: { from, round: 'long', last: position, founders: ['string'] },
  vote: { from, round: 'long', granted: 'boolean' },

  /** The payload is the data of the runs, one after another. */
  append: {
    from,
    attempt: 'long',
    previous: position,
    commit: 'long',
    runs: [{ term: 'long', count: 'long', time: 'long', kind: 'int', bytes: 'long' }],
  },
  /** `match`: up to here the follower's log is the leader's, and durable. */
  appended: { from, match: 'long' },
  /** `hint`: the last position at which the two logs may agree. */
  rejected: { from, attempt: 'long', hint: position },

  heartbeat: { from, commit: 'long', round: 'long' },
  alive: { from, match: 'long', round: 'long' },

  snapshot: { from, piece: pieceSchema },
  stored: { from, transfer: 'long', number: 'long' },

  /** The answer to a leader or candidate that cannot be followed. */
  refusal: { from, voters: ['string'] },
} as const;

export type RaftHeader = typeof raftHeader;
export type Header<Type extends keyof RaftHeader = keyof RaftHeader> = VariantOf<RaftHeader, Type>;
export type Sender = Header['from'];
