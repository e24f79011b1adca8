import { invariant } from '../../lib/core/errors.js';
import type { StackBase } from '../../lib/core/layer.js';
import type { Message } from '../../lib/core/message.js';
import { FRAME_PREFIX_BYTES, frameBytes } from '../../lib/wire/frame.js';

export const TOO_LARGE_TO_RELAY =
  'a message that is too large to relay. Put FRAG below the layer that sends it.';

/**
 * Delivers a message to this member itself. It is deferred, so that no layer is called from below while it is sending.
 */
export const loopBack = (stack: StackBase, message: Message): void =>
  stack.env.clock.atTurnEnd(() => stack.up(message));

export const fits = (frame: readonly Buffer[], maxBodyBytes: number): boolean =>
  frameBytes(frame) - FRAME_PREFIX_BYTES <= maxBodyBytes;

/** Throws for a frame that is too large, since the receiver would refuse it at every retransmission. */
export function checkFrameSize(frame: Buffer[], maxBodyBytes: number): Buffer[] {
  if (fits(frame, maxBodyBytes)) return frame;
  const bytes = frameBytes(frame) - FRAME_PREFIX_BYTES;
  invariant(
    false,
    `A layer sent ${bytes} bytes as one message, and the limit is ${maxBodyBytes}. Put FRAG below it.`,
  );
}
