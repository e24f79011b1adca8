import { commonHeader, from, historySchema } from '../../lib/consensus/messages.js';
import { runsSchema } from '../../lib/consensus/runs.js';
import { pieceSchema } from '../../lib/consensus/snapshot-transfer.js';
import type { ValueOf, VariantOf } from '../../lib/core/schema.js';
import { recordCodec } from '../../lib/wire/codec.js';
import { zxidSchema as zxid } from './zxid.js';

/** What an election compares. `epoch` is the member's currentEpoch. */
const credentials = { epoch: 'long', zxid, serverId: 'long' } as const;

export type Credentials = ValueOf<typeof credentials>;

/** Names one attempt of a follower to join its leader. `from.term` is the epoch, once they have agreed on it. */
const session = { from, attempt: 'long' } as const;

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
    stands: 'boolean',
    founders: ['string'],
    /** A majority hears the sender, and could follow it. */
    isViable: 'boolean',
    /** The sender hears the receiver, and could follow it. */
    backs: 'boolean',
  },
  /** From a member that is not LOOKING, to one that is, or that takes it for the leader. */
  decided: { from, leader: 'string' },

  /** From whoever is LEADING, to everyone. `attempt` is the receiver's latest, and `isLost` asks for a new one. */
  ping: {
    ...session,
    isLost: 'boolean',
    /** Counts the sender's leaderships. */
    office: 'long',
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
  pong: { ...session, zxid, isSynced: 'boolean', round: 'long' },

  followerInfo: session,
  leaderInfo: session,
  /**
   * `isPromise`: no other leader was given this epoch. `time`: the log's time as the follower has it from a leader, or 0.
   * The payload is its epoch ends.
   */
  ackEpoch: { ...session, isPromise: 'boolean', credentials, time: 'long' },

  history: { ...session, ...historySchema },
  /** Both are followed by the proposals after that zxid. */
  diff: { ...session, after: zxid },
  trunc: { ...session, after: zxid },
  snap: { ...session, piece: pieceSchema },
  stored: { ...session, transfer: 'long', number: 'long' },
  newLeader: { ...session, previous: zxid },
  upToDate: { ...session, commit: zxid },

  proposals: { ...session, previous: zxid, commit: zxid, runs: runsSchema },
  commit: { ...session, commit: zxid },
  /** The log is durable up to `zxid`. That counts only with `isSynced`: the epoch is on disk too. */
  ack: { ...session, zxid, isSynced: 'boolean' },

  ...commonHeader,
} as const;

export const epochEndsCodec = recordCodec({ ends: [zxid] });

export type ZabHeader = typeof zabHeader;
export type Header<Type extends keyof ZabHeader = keyof ZabHeader> = VariantOf<ZabHeader, Type>;
export type ToLeader = Header<'followerInfo' | 'ackEpoch' | 'stored' | 'ack' | 'pong'>;
export type ToFollower = Header<
  'leaderInfo' | 'history' | 'diff' | 'trunc' | 'snap' | 'newLeader' | 'upToDate' | 'proposals' | 'commit'
>;
