import { lineageSchema, positionSchema as position } from '../../lib/consensus/lineage.js';
import { pieceSchema } from '../../lib/consensus/snapshot-transfer.js';
import { votersSchema } from '../../lib/consensus/voters.js';
import type { VariantOf } from '../../lib/core/schema.js';

/** On every message. `leaving`: the sender is closing. */
const from = { term: 'long', disk: 'string', leaving: 'boolean', lineage: lineageSchema } as const;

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

  /** The answer to a leader or candidate that cannot be followed: for its cluster if `foreign`, or for its term. */
  refusal: { from, foreign: 'boolean' },
  /** From a member that cannot stand. Its arrival alone tells a leader of its sender. */
  knock: { from },
  /** From the leader to its successor: stand now, with no pre-vote. */
  takeOver: { from },

  wish: { from, id: 'long', kind: 'string', name: 'string' },
  verdict: { from, id: 'long', kind: 'string', reason: 'string', votersIndex: 'long' },

  /** A forced recovery: who is left, and then to the one whose log ends at `last`, lead these voters. */
  survey: { from },
  survivor: { from, last: position, time: 'long', hasLeader: 'boolean' },
  force: { from, seats: votersSchema.seats, term: 'long', last: position },
} as const;

export type RaftHeader = typeof raftHeader;
export type Header<Type extends keyof RaftHeader = keyof RaftHeader> = VariantOf<RaftHeader, Type>;
export type Sender = Header['from'];
