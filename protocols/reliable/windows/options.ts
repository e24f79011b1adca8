import type { OptionsOf } from '../../../lib/core/layer.js';
import { SUSPICION_REPEAT_MS } from '../../../lib/core/notice.js';
import { option } from '../../../lib/core/options.js';
import type { Transport } from '../../../lib/core/services/transport.js';
import type { SendWindow } from './send-window.js';

export const windowOptions = {
  window_size: option
    .size({ min: 1000, max: 2 ** 30 })
    .default(2_000_000)
    .describe(
      'How many bytes may be unacknowledged before a send waits. UDP lowers it to what its receive buffer holds.',
    ),
  xmit_interval: option
    .duration()
    .default(50)
    .describe('How often unacknowledged messages are asked after, and missing ones asked for again.'),
  max_block_time: option
    .duration()
    .default(10_000)
    .describe('A member that keeps the window shut for this long is excluded from the view.'),
};

export type WindowOptions = OptionsOf<typeof windowOptions>;

/** A larger window than the receiver's buffer would only make losses. `senders` share that buffer. */
export const fitToBuffer = (
  options: WindowOptions,
  { bufferBytes }: Transport,
  senders: number,
): WindowOptions => ({
  ...options,
  window_size: Math.min(options.window_size, Math.ceil(bufferBytes / Math.max(1, senders))),
});

/** True on the tick at which the limit passes, and then as often as a suspicion must be repeated. */
export function isBlockedTooLong(
  { ticksBlocked }: SendWindow,
  options: WindowOptions,
  roundTripTicks: number,
): boolean {
  const ticksOver =
    ticksBlocked - Math.ceil(options.max_block_time / options.xmit_interval) - 3 * roundTripTicks;
  return ticksOver >= 0 && ticksOver % Math.ceil(SUSPICION_REPEAT_MS / options.xmit_interval) === 0;
}
