import { positionSchema } from '../../lib/storage/position.js';
import { ancestorsSchema, configurationSchema } from '../../lib/consensus/voters/configuration.js';

const { voters } = configurationSchema;

const logSummarySchema = {
  clusterId: 'string',
  ancestors: ancestorsSchema,
  tokenFloor: 'long',
  term: 'long',
  last: positionSchema,
  lastInCluster: positionSchema,
  commitIndex: 'long',
  disk: 'string',
  hasLeader: 'boolean',
  leaderlessMs: 'double',
  hasStopped: 'boolean',
  isEmpty: 'boolean',
  hasSeenCluster: 'boolean',
  neverFounds: 'boolean',
  neverVotes: 'boolean',
  isLeaving: 'boolean',
  isFoundingForced: 'boolean',
  voters,
  quorumVoters: voters,
} as const;

/**
 * An order is valid only in the view `viewId`, and only while `round` is the last poll that the receiver has answered.
 */
const order = { viewId: 'string', round: 'long', disk: 'string' } as const;

export const primaryHeader = {
  /**
   * From the coordinator. Both lists hold the disks of absent voters. Those in `dead` are known to
   * be dead. The receiver tries to prove the death of those in `missing`.
   */
  poll: { round: 'long', dead: ['string'], missing: ['string'] },
  pollReply: { round: 'long', summary: logSummarySchema, wasStalled: 'boolean', dead: ['string'] },
  /** Orders the receiver to lead a new cluster on top of its log, which must still end at `last`. */
  found: { ...order, last: positionSchema, term: 'long', tokenFloor: 'long', voters },
  discard: order,
  /** From a member that has proved that the owners of these disks are dead. */
  dead: { disks: ['string'] },
  /** The sender will have stopped within `withinMs`, whatever else happens. */
  closing: { withinMs: 'double' },
} as const;

export type PrimaryHeader = typeof primaryHeader;
