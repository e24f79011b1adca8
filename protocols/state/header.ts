import type { Stack } from '../../lib/core/layer.js';
import { limits } from '../../lib/core/limits.js';
import type { ValueOf, VariantOf } from '../../lib/core/schema.js';

/**
 * A digest, as in JGroups: a point in the stream of multicasts. It covers all earlier views, and `counts[rank]` from
 * each member of this one.
 */
const digest = { viewId: 'string', viewNumber: 'long', counts: ['long'] } as const;

export type MulticastDigest = ValueOf<typeof digest>;

/** `id` is the requester's number for its request. */
export const stateHeader = {
  /** On all traffic from above, so that this layer can count it and hold it. */
  data: {},

  /** The state must include at least what the sender has already delivered. */
  request: { id: 'long', digest },
  credit: { id: 'long', bytes: 'long' },
  cancel: { id: 'long' },

  /** The sender's application keeps no state. */
  none: { id: 'long' },
  start: { id: 'long', digest },
  chunk: { id: 'long' },
  end: { id: 'long' },
  failed: { id: 'long', problem: 'string' },
} as const;

export type StateStack = Stack<typeof stateHeader>;
export type Header<Type extends keyof typeof stateHeader> = VariantOf<typeof stateHeader, Type>;

export const costOf = (bytes: Buffer): number => bytes.length + limits.itemOverheadBytes;

/** The timeout is counted in ticks, so that a stall of our own does not end a transfer. */
export const TIMEOUT_TICKS = 10;
