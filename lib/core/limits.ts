const MiB = 2 ** 20;

/** Limits that do not depend on a stack's options. */
export const limits = {
  /** One payload of `channel.send`. */
  messageBytes: 64 * MiB,
  /** The same with room for what layers add to it. */
  payloadBytes: 65 * MiB,
  /** One command or query, encoded. */
  commandBytes: 8 * MiB,
  /** The memory of the sends that wait for a window, per channel. The same again for commands and queries, and for remote calls. */
  waitingBytes: 128 * MiB,
  /** The table of idempotency keys and their outcomes, per cluster. */
  idempotencyBytes: 256 * MiB,
  /** What a message or frame counts for in a window or queue, on top of its bytes. */
  itemOverheadBytes: 640,
  /** The same for a waiting call or send, with its promise and one that the caller derives from it. */
  callOverheadBytes: 896,
  /** The name of a member, cluster, machine or block, in UTF-8. */
  nameBytes: 255,
} as const;
