import { checkpointSchema } from '../state/checkpoint.js';

/** REPLICA's messages. Their order is part of the wire format. */
export const replicaHeader = {
  /** To the leader: a proposal. The payload is its data. */
  forward: { count: 'long' },
  /** To the leader: a request for a read index, which is at or past everything committed so far. */
  read: { id: 'long' },
  readIndex: { id: 'long', index: 'long' },
  /** To the leader, and never logged. */
  keepalive: { nonce: 'string', sentAt: 'double' },
  /** The reply to a keepalive. `sentAt` comes back unchanged, because it is a time on the sender's clock. */
  renewed: { nonce: 'string', sentAt: 'double', index: 'long' },
  /** To the leader: the member with this session is certainly dead. */
  dead: { nonce: 'string' },
  /**
   * To all: the sender is closing while work that relies on this session goes on, so only the timeout may end the
   * session.
   */
  keepSession: { nonce: 'string' },
  /** To the voters: a request for the checksum of their outcomes at this index. */
  checksumRequest: { clusterId: 'string', index: 'long' },
  checksumReply: { clusterId: 'string', index: 'long', checksum: 'int' },
  /** To that machine's `LeaderService` at the leader, and never logged. */
  note: { machine: 'string', sentAt: 'double' },
  noteHeard: { machine: 'string', sentAt: 'double' },
  /** To the leader: the checkpoint that the sender has taken, and the log does not have yet. */
  checkpoint: { clusterId: 'string', checkpoint: checkpointSchema, isInDoubt: 'boolean' },
} as const;

export type ReplicaHeader = typeof replicaHeader;
