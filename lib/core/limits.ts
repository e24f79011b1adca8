const MiB = 2 ** 20;

/** Limits that do not depend on a stack's options. */
export const limits = {
  /** One payload of `channel.send`. */
  messageBytes: 64 * MiB,
  /** The same with room for what layers add to it. */
  payloadBytes: 65 * MiB,
  /** One command or query, encoded. */
  commandBytes: 8 * MiB,
  /** Sends that wait for a window, per channel. The same again for commands and queries. */
  waitingBytes: 128 * MiB,
  /** The table of idempotency keys and their outcomes, per cluster. */
  idempotencyBytes: 256 * MiB,
  /** What one waiting or unacknowledged item counts for, on top of its bytes. */
  itemOverheadBytes: 128,
  /** The name of a member, cluster, machine or block, in UTF-8. */
  nameBytes: 255,
} as const;
