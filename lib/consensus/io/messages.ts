import { nullable, type ValueOf, type VariantOf } from '../../core/schema.js';
import { positionSchema as position } from '../../storage/position.js';
import { lineageSchema } from '../voters/lineage.js';
import { ancestorsSchema, configurationSchema } from '../voters/configuration.js';

/** What every message says about its sender. */
export const from = {
  /** The sender's current term, or accepted epoch. */
  term: 'long',
  disk: 'string',
  /** The sender is closing. */
  leaving: 'boolean',
  /** The sender's options forbid it to vote. */
  observer: 'boolean',
  /** The sender's log is known to hold every entry that the sender has acknowledged. */
  intact: 'boolean',
  lineage: lineageSchema,
  last: position,
  /** The latest position that the sender knows to be committed. Its own log may end earlier. */
  committed: position,
  /** The revision of the latest committed configuration in the sender's log. */
  revision: 'long',
  /** The sender is the leader and the only voter. */
  leadsAlone: 'boolean',
  wallTime: 'long',
} as const;

export type SenderInfo = ValueOf<typeof from>;

/** The highest committed index that each disk has acknowledged. Also the stored format in the commit mark. */
export const acknowledgementsSchema = [{ disk: 'string', index: 'long' }] as const;

/** Sent to the members that discovery finds, and to members of other clusters. */
const summary = {
  from,
  /** The ids of the clusters that the sender has heard of. Empty once the sender belongs to a cluster. */
  seenClusters: ['string'],
  neverFounds: 'boolean',
  /** Null unless the sender holds an established cluster or a restored backup, and is not still copying its log. */
  cluster: nullable({
    hasLeader: 'boolean',
    foundedAt: 'long',
    bornAt: 'long',
    ancestors: ancestorsSchema,
    tokenFloor: 'long',
    /** The sender's estimate of the log's current time. */
    time: 'long',
    /** The index of the last command that the sender has applied. */
    lastCommand: 'long',
    /** Whether the sender has applied every command in its log. */
    isApplied: 'boolean',
  }),
  hasStopped: 'boolean',
} as const;

/** The messages that are the same in every protocol. */
export const commonHeader = {
  /** From the leader to a caught-up successor: start an election now (Ongaro's dissertation, section 3.10). */
  timeoutNow: { from },

  adminRequest: { from, id: 'long', kind: 'string', name: 'string' },
  adminReply: { from, id: 'long', kind: 'string', reason: 'string', configurationIndex: 'long' },

  /** Finds the survivors before a forced recovery. Each answers with `recoveryReport`. */
  recoveryPoll: { from },
  recoveryReport: { from, time: 'long', hasLeader: 'boolean', canCampaign: 'boolean' },
  /** To the survivor whose log ends at `last`: fork a cluster with these voters, in a term above `term`. */
  forceRecovery: { from, voters: configurationSchema.voters, term: 'long', last: position },

  /** From the leader to all members: what each voter has acknowledged. */
  acknowledged: { from, list: acknowledgementsSchema },
  /** To a voter whose log ends before an index that it has acknowledged. */
  behind: { from, index: 'long' },

  summary,
  /** The operator has asked to found a cluster without the absent founders. */
  forceFounding: { from },
  /** To the leader: a rival cluster may have handed out tokens up to this floor. */
  raiseTokenFloor: { from, floor: 'long' },
  /** To the members of a cluster that has lost to a rival. */
  stop: { from, reason: 'string' },
} as const;

type Common = typeof commonHeader;
export type CommonHeader<Type extends keyof Common = keyof Common> = VariantOf<Common, Type>;

/** The common messages that `BaseNode` handles without RAFT or ZAB. */
export type ControlHeader = Exclude<CommonHeader, { type: 'timeoutNow' }>;

export const isControlHeader = (header: { type: string }): header is ControlHeader =>
  header.type !== 'timeoutNow' && Object.hasOwn(commonHeader, header.type);

/** The fields that the heartbeats of both protocols have. */
export const heartbeatSchema = {
  /** The latest round that confirms reads. */
  round: 'long',
  /** What the leader would write into the log now. */
  time: 'long',
  failuresTolerated: 'int',
  /** Once this heartbeat is answered, the next may come this much later than usual. It is 0 for a voter. */
  pauseMs: 'long',
} as const;

export type Heartbeat = ValueOf<typeof heartbeatSchema>;

/**
 * A leader sends this before any message that could change the follower's log. The payload is the leader's term starts.
 */
export const termStartsSchema = { lastIndex: 'long' } as const;
