import { commonHeader, from, heartbeatSchema, termStartsSchema } from '../../lib/consensus/io/messages.js';
import { batchesSchema } from '../../lib/consensus/log/entry-batches.js';
import { pieceSchema } from '../../lib/consensus/log/snapshot-transfer.js';
import type { ValueOf, VariantOf } from '../../lib/core/schema.js';
import { recordCodec } from '../../lib/wire/codec.js';
import { compareZxids, zxidSchema as zxid } from './zxid.js';

/** What an election compares. `epoch` is the member's currentEpoch. */
const credentials = { epoch: 'long', zxid, serverId: 'long' } as const;

export type Credentials = ValueOf<typeof credentials>;

/** Above 0 if `a` has the more recent history. */
export const compareHistories = (a: Credentials, b: Credentials): number =>
  a.epoch - b.epoch || compareZxids(a.zxid, b.zxid);

/**
 * The fields of each message within one attempt to join a leader. `from.term` is the epoch, once
 * both sides agree on it.
 */
const inAttempt = { from, attempt: 'long' } as const;

export const NO_ATTEMPT = 0;
export const NO_EPOCH = -1;

export const zabHeader = {
  /** From a member that is LOOKING. */
  notification: {
    from,
    /** Numbers the sender's elections. */
    round: 'long',
    credentials,
    vote: 'string',
    /** Whether the sender is willing to lead. */
    isCandidate: 'boolean',
    /** The voters with which the sender would found a cluster, if its log is empty. */
    founders: ['string'],
    /** A majority hears the sender, and could follow the sender. */
    isViable: 'boolean',
    /** The sender hears the receiver, and could follow the receiver. */
    supports: 'boolean',
  },
  /** Names the sender's leader. Answers a notification, or a `followerInfo` that was sent to a follower. */
  decided: { from, leader: 'string' },

  /**
   * From a LEADING member to all. `attempt` is the receiver's latest attempt, and `mustRejoin` tells
   * the receiver to start another.
   */
  ping: {
    ...inAttempt,
    mustRejoin: 'boolean',
    /** Numbers the sender's attempts to lead. */
    leadership: 'long',
    /** Whether the sender has finished discovery: a majority has promised its epoch. */
    hasEpoch: 'boolean',
    /** The epoch whose leader has handed over to the sender, or `NO_EPOCH`. */
    handoverEpoch: 'long',
    founders: ['string'],
    commit: zxid,
    /** These are all 0 without `hasEpoch`. */
    ...heartbeatSchema,
  },
  pong: { ...inAttempt, zxid, isSynced: 'boolean', round: 'long' },

  followerInfo: inAttempt,
  leaderInfo: inAttempt,
  /**
   * `isPromise`: the follower has promised this epoch to no other leader. `time`: the log's time as the
   * follower learnt it from a leader, or 0. The payload is the last zxid of each epoch in the follower's log.
   */
  ackEpoch: { ...inAttempt, isPromise: 'boolean', credentials, time: 'long' },

  termStarts: { ...inAttempt, ...termStartsSchema },
  /** DIFF and TRUNC are each followed by the proposals after the zxid `after`. */
  diff: { ...inAttempt, after: zxid },
  trunc: { ...inAttempt, after: zxid },
  snap: { ...inAttempt, piece: pieceSchema },
  snapshotAck: { ...inAttempt, transfer: 'long', number: 'long' },
  newLeader: { ...inAttempt, previous: zxid },
  upToDate: { ...inAttempt, commit: zxid },

  proposals: { ...inAttempt, previous: zxid, commit: zxid, batches: batchesSchema },
  commit: { ...inAttempt, commit: zxid },
  /**
   * The log is durable up to `zxid`. The ack counts towards a commit only with `isSynced`, which
   * says that the epoch is stored too.
   */
  ack: { ...inAttempt, zxid, isSynced: 'boolean' },

  ...commonHeader,
} as const;

export const epochEndsCodec = recordCodec({ ends: [zxid] });

export type ZabHeader = typeof zabHeader;
export type Header<Type extends keyof ZabHeader = keyof ZabHeader> = VariantOf<ZabHeader, Type>;
export type ToLeader = Header<'followerInfo' | 'ackEpoch' | 'snapshotAck' | 'ack' | 'pong'>;
export type ToFollower = Header<
  'leaderInfo' | 'termStarts' | 'diff' | 'trunc' | 'snap' | 'newLeader' | 'upToDate' | 'proposals' | 'commit'
>;

/** These overtake bulk data, and may be lost. All others go down the FIFO link. */
const URGENT: ReadonlySet<Header['type']> = new Set([
  'notification',
  'decided',
  'ping',
  'pong',
  'timeoutNow',
  'recoveryPoll',
  'recoveryReport',
  'forceRecovery',
  'acknowledged',
  'behind',
  'summary',
  'forceFounding',
  'raiseTokenFloor',
  'stop',
]);

export const laneOf = ({ type }: Header): 'link' | 'urgent' => (URGENT.has(type) ? 'urgent' : 'link');
