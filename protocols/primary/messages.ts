import { positionSchema } from '../../lib/storage/position.js';
import { ancestorsSchema, votersSchema } from '../../lib/consensus/voters.js';

const { seats } = votersSchema;

const holdingSchema = {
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
  isWaived: 'boolean',
  seats,
  electorate: seats,
} as const;

/** An order holds only in that view, and while its census is the last that the member has answered. */
const order = { viewId: 'string', round: 'long', disk: 'string' } as const;

export const primaryHeader = {
  /** The disks of the voters that are missing: those known to be dead, and those that some member may find to be. */
  census: { round: 'long', dead: ['string'], missing: ['string'] },
  holding: { round: 'long', holding: holdingSchema, hasSlept: 'boolean', dead: ['string'] },
  /** Lead a new cluster that goes on from your log, which must still end at `last`. */
  found: { ...order, last: positionSchema, term: 'long', tokenFloor: 'long', seats },
  discard: order,
  /** From a member that has found proof. */
  dead: { disks: ['string'] },
  /** The sender will have stopped by then, whatever else happens. */
  closing: { withinMs: 'double' },
} as const;

export type PrimaryHeader = typeof primaryHeader;
