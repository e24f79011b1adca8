import type { Logger } from '../core/env.js';
import type { Message } from '../core/message.js';

export type Direction = 'up' | 'down';

/** Logs a message at trace level. It logs only a header's type, since the fields can hold user data. */
export function traceMessage(
  log: Logger,
  direction: Direction,
  { sender, to, lane, count, payload }: Message,
  header?: string,
): void {
  const peer = direction === 'up' ? sender.name : to?.name;
  log.trace({ direction, header, lane, peer, multicast: !to, count, bytes: payload.length }, 'Message');
}
