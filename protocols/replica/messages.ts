export const replicaHeader = {
  /** To the leader. The payload is a proposal's data. */
  forward: { count: 'long' },
  /** To the leader: how far must I apply to see everything committed so far? */
  read: { id: 'long' },
  readIndex: { id: 'long', index: 'long' },
  /** To the leader, and never logged. */
  keepalive: { nonce: 'string' },
} as const;

export type ReplicaHeader = typeof replicaHeader;
