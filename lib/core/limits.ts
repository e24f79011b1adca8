const MiB = 2 ** 20;

/** Size limits, in bytes, that do not depend on a stack's options. */
export const limits = {
  /** The largest payload that `channel.send` takes. */
  messageBytes: 64 * MiB,
  /** The largest payload inside the stack: `messageBytes`, and room for what layers add. */
  payloadBytes: 65 * MiB,
  /** The largest command or query, once it is encoded. */
  commandBytes: 8 * MiB,
  /**
   * The memory that a channel's waiting sends may use. Its commands and queries have a second allowance of this size,
   * and its remote calls a third.
   */
  waitingBytes: 128 * MiB,
  /** The size of a cluster's table of idempotency keys and their outcomes. */
  idempotencyBytes: 256 * MiB,
  /** What a window or queue counts for each message or frame, on top of its bytes. */
  itemOverheadBytes: 640,
  /**
   * What is counted for each waiting call or send, on top of its bytes. It covers its promise and one derived from it.
   */
  callOverheadBytes: 896,
  /** The longest name of a member, cluster, machine or block, in UTF-8. */
  nameBytes: 255,
} as const;
