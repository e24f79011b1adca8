import type { Logger } from '../core/env.js';
import type { Message } from '../core/message.js';

export type Direction = 'up' | 'down';

/** Of a header it takes only the type, since its fields can hold a user's data just as the payload does. */
export function traceMessage(
  log: Logger,
  direction: Direction,
  { sender, to, lane, count, payload }: Message,
  header?: string,
): void {
  const peer = direction === 'up' ? sender.name : to?.name;
  log.trace({ direction, header, lane, peer, multicast: !to, count, bytes: payload.length }, 'Message');
}
