import { checkpointSchema } from '../state/checkpoint.js';

export const replicaHeader = {
  /** To the leader. The payload is a proposal's data. */
  forward: { count: 'long' },
  /** To the leader: how far must I apply to see everything committed so far? */
  read: { id: 'long' },
  readIndex: { id: 'long', index: 'long' },
  /** To the leader, and never logged. */
  keepalive: { nonce: 'string', sentAt: 'double' },
  /** `sentAt` comes back as it went, for only its sender's clock can read it. */
  renewed: { nonce: 'string', sentAt: 'double', index: 'long' },
  /** To the leader: the member with this session is certainly dead. */
  dead: { nonce: 'string' },
  /** To all: I am closing while work that relies on this session goes on, so only its timeout may end it. */
  lingers: { nonce: 'string' },
  /** To the voters: what was the checksum of your outcomes at this index? */
  audit: { clusterId: 'string', index: 'long' },
  audited: { clusterId: 'string', index: 'long', checksum: 'int' },
  /** To the leader's agent for that machine, and never logged. */
  note: { machine: 'string', sentAt: 'double' },
  noteHeard: { machine: 'string', sentAt: 'double' },
  /** To the leader: the checkpoint that the sender has taken, and the log does not have yet. */
  checkpoint: { clusterId: 'string', checkpoint: checkpointSchema, isInDoubt: 'boolean' },
} as const;

export type ReplicaHeader = typeof replicaHeader;
