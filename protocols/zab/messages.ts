import { commonHeader, from, termStartsSchema } from '../../lib/consensus/io/messages.js';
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

/** Names one attempt of a follower to join its leader. `from.term` is the epoch, once they have agreed on it. */
const inAttempt = { from, attempt: 'long' } as const;

export const NO_ATTEMPT = 0;
export const NO_EPOCH = -1;

export const zabHeader = {
  /** From a member that is LOOKING. */
  notification: {
    from,
    /** Counts the sender's elections. */
    round: 'long',
    credentials,
    vote: 'string',
    /** Whether the sender would lead, and with these founders if its log is empty. */
    isCandidate: 'boolean',
    founders: ['string'],
    /** A majority hears the sender, and could follow it. */
    isViable: 'boolean',
    /** The sender hears the receiver, and could follow it. */
    supports: 'boolean',
  },
  /** From a member that is not LOOKING, to one that is, or that takes it for the leader. */
  decided: { from, leader: 'string' },

  /** From whoever is LEADING, to everyone. `attempt` is the receiver's latest, and `isLost` asks for a new one. */
  ping: {
    ...inAttempt,
    isLost: 'boolean',
    /** Counts the sender's leaderships. */
    leadership: 'long',
    /** Whether a majority has promised it its epoch. */
    hasEpoch: 'boolean',
    /** The epoch whose leader has handed over to it. */
    succeeds: 'long',
    founders: ['string'],
    commit: zxid,
    round: 'long',
    /** With `hasEpoch`, what the leader would write into the log now. */
    time: 'long',
    failuresTolerated: 'int',
  },
  pong: { ...inAttempt, zxid, isSynced: 'boolean', round: 'long' },

  followerInfo: inAttempt,
  leaderInfo: inAttempt,
  /**
   * `isPromise`: no other leader was given this epoch. `time`: the log's time as the follower has it from a leader, or 0.
   * The payload is its epoch ends.
   */
  ackEpoch: { ...inAttempt, isPromise: 'boolean', credentials, time: 'long' },

  termStarts: { ...inAttempt, ...termStartsSchema },
  /** Both are followed by the proposals after that zxid. */
  diff: { ...inAttempt, after: zxid },
  trunc: { ...inAttempt, after: zxid },
  snap: { ...inAttempt, piece: pieceSchema },
  snapshotAck: { ...inAttempt, transfer: 'long', number: 'long' },
  newLeader: { ...inAttempt, previous: zxid },
  upToDate: { ...inAttempt, commit: zxid },

  proposals: { ...inAttempt, previous: zxid, commit: zxid, batches: batchesSchema },
  commit: { ...inAttempt, commit: zxid },
  /** The log is durable up to `zxid`. That counts only with `isSynced`: the epoch is on disk too. */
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
