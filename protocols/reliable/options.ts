import type { OptionsOf } from '../../lib/core/layer.js';
import { SUSPICION_REPEAT_MS } from '../../lib/core/notice.js';
import { option } from '../../lib/core/options.js';
import type { SendWindow } from './send-window.js';

export const windowOptions = {
  window_size: option
    .size({ min: 1000, max: 2 ** 30 })
    .default(2_000_000)
    .describe('How many bytes may be unacknowledged before a send waits.'),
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

/** True on the tick at which the limit passes, and then as often as a suspicion must be repeated. */
export function isObstructed({ ticksShut }: SendWindow, options: WindowOptions): boolean {
  const ticksOver = ticksShut - Math.ceil(options.max_block_time / options.xmit_interval);
  return ticksOver >= 0 && ticksOver % Math.ceil(SUSPICION_REPEAT_MS / options.xmit_interval) === 0;
}
