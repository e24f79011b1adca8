import { nullable, type ValueOf, type VariantOf } from '../core/schema.js';
import { positionSchema as position } from '../storage/position.js';
import { acknowledgementsSchema } from './acknowledgements.js';
import { lineageSchema } from './lineage.js';
import { ancestorsSchema, votersSchema } from './voters.js';

/**
 * On every message. `term`: the latest term or epoch that the sender has accepted. `leaving`: it is closing.
 * `observer`: its own list says that it must never vote. `whole`: its log is known to hold all that it has acknowledged.
 * `committed`: the latest position that it knows to be committed, whether or not it holds it.
 * `revision`: that of the latest seats that it holds and knows to be committed. `leadsAlone`: as the only voter.
 */
export const from = {
  term: 'long',
  disk: 'string',
  leaving: 'boolean',
  observer: 'boolean',
  whole: 'boolean',
  lineage: lineageSchema,
  last: position,
  committed: position,
  revision: 'long',
  leadsAlone: 'boolean',
  wallTime: 'long',
} as const;

export type Sender = ValueOf<typeof from>;

/** What a member tells those whom discovery finds, and members of other clusters. */
const summary = {
  from,
  /** While it is in no cluster: those that it has heard of, and whether it is set never to found one. */
  seenClusters: ['string'],
  neverFounds: 'boolean',
  /** Null while it holds neither a cluster nor a restored backup. */
  cluster: nullable({
    hasLeader: 'boolean',
    foundedAt: 'long',
    bornAt: 'long',
    ancestors: ancestorsSchema,
    tokenFloor: 'long',
    /** What its leader would write into the log now. */
    time: 'long',
    /** The index of the last command that it has applied, and whether its log holds no command that it has not. */
    lastCommand: 'long',
    isApplied: 'boolean',
  }),
  hasStopped: 'boolean',
} as const;

/** The messages that are the same in every protocol. */
export const commonHeader = {
  /** From the leader to its successor, which has all of its log: take the lead now. */
  takeOver: { from },

  request: { from, id: 'long', kind: 'string', name: 'string' },
  verdict: { from, id: 'long', kind: 'string', reason: 'string', votersIndex: 'long' },

  /** A forced recovery: who is left, and then to the one whose log ends at `last`, lead these voters. */
  survey: { from },
  survivor: { from, time: 'long', hasLeader: 'boolean', mayStand: 'boolean' },
  force: { from, seats: votersSchema.seats, term: 'long', last: position },

  /** From the leader, to all. */
  acknowledged: { from, list: acknowledgementsSchema },
  /** To a voter whose log ends before an index that it has acknowledged. */
  behind: { from, index: 'long' },

  summary,
  /** The operator has asked for a founding without those who are absent. */
  waiver: { from },
  /** To the leader: a rival cluster may have handed out tokens up to this floor. */
  raiseTokenFloor: { from, floor: 'long' },
  /** To the members of a cluster that has lost to a rival. */
  stop: { from, reason: 'string' },
} as const;

type Common = typeof commonHeader;
export type CommonHeader<Type extends keyof Common = keyof Common> = VariantOf<Common, Type>;

/** The common messages that the protocol itself has no part in. */
export type SideHeader = Exclude<CommonHeader, { type: 'takeOver' }>;

export const isSideHeader = (header: { type: string }): header is SideHeader =>
  header.type !== 'takeOver' && Object.hasOwn(commonHeader, header.type);

/** From a leader, before anything that could change the follower's log. The payload is its term starts. */
export const historySchema = { lastIndex: 'long' } as const;
