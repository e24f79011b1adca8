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
      'How many bytes may be sent and not yet acknowledged. Beyond that, sends wait. With UDP it is lowered to fit the receive buffer.',
    ),
  xmit_interval: option
    .duration()
    .default(50)
    .describe(
      'How often a sender asks for outstanding acknowledgements, and a receiver checks for missing messages.',
    ),
  max_block_time: option
    .duration()
    .default(10_000)
    .describe('A member that acknowledges nothing of a full window for this long is excluded from the view.'),
};

export type WindowOptions = OptionsOf<typeof windowOptions>;

/** Limits the window to the receiver's buffer, which `senders` share. A larger window would only cause losses. */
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
