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

/** An order holds only in that view, and while its poll is the last that the member has answered. */
const order = { viewId: 'string', round: 'long', disk: 'string' } as const;

export const primaryHeader = {
  /** From the coordinator. It names the disks of the voters that are missing: those known to be dead, and those that some member may find to be. */
  poll: { round: 'long', dead: ['string'], missing: ['string'] },
  pollReply: { round: 'long', summary: logSummarySchema, hasSlept: 'boolean', dead: ['string'] },
  /** Lead a new cluster that goes on from your log, which must still end at `last`. */
  found: { ...order, last: positionSchema, term: 'long', tokenFloor: 'long', voters },
  discard: order,
  /** From a member that has found proof. */
  dead: { disks: ['string'] },
  /** The sender will have stopped by then, whatever else happens. */
  closing: { withinMs: 'double' },
} as const;

export type PrimaryHeader = typeof primaryHeader;
