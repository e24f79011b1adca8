import { nullable, type ValueOf, type VariantOf } from '../../core/schema.js';
import { positionSchema as position } from '../../storage/position.js';
import { lineageSchema } from '../voters/lineage.js';
import { ancestorsSchema, configurationSchema } from '../voters/configuration.js';

/** What every message says about its sender. */
export const from = {
  /** The latest term or epoch that it has accepted. */
  term: 'long',
  disk: 'string',
  /** It is closing. */
  leaving: 'boolean',
  /** Its own options say that it must never vote. */
  observer: 'boolean',
  /** Its log is known to hold all that it has acknowledged. */
  intact: 'boolean',
  lineage: lineageSchema,
  last: position,
  /** The latest position that it knows to be committed, whether or not it holds it. */
  committed: position,
  /** The revision of the latest configuration that it holds and knows to be committed. */
  revision: 'long',
  /** It leads as the only voter. */
  leadsAlone: 'boolean',
  wallTime: 'long',
} as const;

export type SenderInfo = ValueOf<typeof from>;

/** How much of the committed log each disk has held. The commit mark stores it in this form too. */
export const acknowledgementsSchema = [{ disk: 'string', index: 'long' }] as const;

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
  timeoutNow: { from },

  adminRequest: { from, id: 'long', kind: 'string', name: 'string' },
  adminReply: { from, id: 'long', kind: 'string', reason: 'string', configurationIndex: 'long' },

  /** Before a forced recovery: who is left? */
  recoveryPoll: { from },
  recoveryReport: { from, time: 'long', hasLeader: 'boolean', canCampaign: 'boolean' },
  /** To the survivor whose log ends at `last`: lead these voters. */
  forceRecovery: { from, voters: configurationSchema.voters, term: 'long', last: position },

  /** From the leader, to all. */
  acknowledged: { from, list: acknowledgementsSchema },
  /** To a voter whose log ends before an index that it has acknowledged. */
  behind: { from, index: 'long' },

  summary,
  /** The operator has asked for a founding without those who are absent. */
  forceFounding: { from },
  /** To the leader: a rival cluster may have handed out tokens up to this floor. */
  raiseTokenFloor: { from, floor: 'long' },
  /** To the members of a cluster that has lost to a rival. */
  stop: { from, reason: 'string' },
} as const;

type Common = typeof commonHeader;
export type CommonHeader<Type extends keyof Common = keyof Common> = VariantOf<Common, Type>;

/** The common messages that the protocol itself has no part in. */
export type ControlHeader = Exclude<CommonHeader, { type: 'timeoutNow' }>;

export const isControlHeader = (header: { type: string }): header is ControlHeader =>
  header.type !== 'timeoutNow' && Object.hasOwn(commonHeader, header.type);

/** From a leader, before anything that could change the follower's log. The payload is its term starts. */
export const termStartsSchema = { lastIndex: 'long' } as const;
