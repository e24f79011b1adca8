import { invariant } from '../../lib/core/errors.js';
import type { StackBase } from '../../lib/core/layer.js';
import type { Message } from '../../lib/core/message.js';
import { FRAME_PREFIX_BYTES, frameBytes } from '../../lib/wire/frame.js';

/** Deferred, so that no layer is entered from below while it is sending. */
export const loopBack = (stack: StackBase, message: Message): void =>
  stack.env.clock.atTurnEnd(() => stack.up(message));

/** The receiver would refuse a larger frame at every resend, for ever. */
export function checkFrameSize(frame: Buffer[], maxBodyBytes: number): Buffer[] {
  const bytes = frameBytes(frame) - FRAME_PREFIX_BYTES;
  if (bytes <= maxBodyBytes) return frame;
  invariant(
    false,
    `A layer sent ${bytes} bytes as one message, and the limit is ${maxBodyBytes}. Put FRAG below it.`,
  );
}
