import { bytesOfEvent, idOf, SPARE_EVENTS } from './event-stream.js';
import { bytesOf } from './job.js';
import { limitedForMs } from './processing.js';
import type { Step } from './step.js';

/** The fields of a queue's metadata that hold its workers back. */
const LIMITS = ['concurrency', 'max', 'duration'];

/** The commands that concern a queue as a whole. */
export const administrationCommands = {
  setPaused(step: Step, { isPaused }: { isPaused: boolean }): void {
    step.queue.setMeta('paused', isPaused ? '1' : undefined);
    step.publish(step.queue, ['event', isPaused ? 'paused' : 'resumed']);
    if (!isPaused) step.wake(step.queue);
  },

  /** Returns how many of the fields are new. */
  setMeta(step: Step, { entries }: { entries: [string, string][] }): number {
    const { queue } = step;
    if (queue.isBlank) step.room.need(bytesOf(entries));
    if (entries.some(([field]) => LIMITS.includes(field))) step.wake(queue);
    return entries.filter(([field, value]) => !queue.setMeta(field, value)).length;
  },

  deleteMeta(step: Step, { fields }: { fields: string[] }): number {
    step.wake(step.queue);
    return fields.filter((field) => step.queue.setMeta(field, undefined)).length;
  },

  /** Uses up a window of this length. */
  limitRate(step: Step, { ms }: { ms: number }): void {
    const windowEndsAt = step.context.expiryTime + ms;
    Object.assign(step.queue.counters, { windowEndsAt, takenInWindow: Number.MAX_SAFE_INTEGER });
  },

  endRateLimit(step: Step): number {
    const wasOpen = limitedForMs(step, 0) > 0;
    step.queue.counters.windowEndsAt = 0;
    step.wake(step.queue);
    return Number(wasOpen);
  },

  /** A command, because a query is not told the time. With no limit known, -2 means that no window is open. */
  rateLimitTtl(step: Step, request: { max?: number | undefined }): number {
    const max = request.max ?? step.queue.setting('max');
    return max === undefined ? limitedForMs(step, 0) || -2 : limitedForMs(step, max);
  },

  publish(step: Step, { fields, keep }: { fields: string[]; keep: number }): string {
    step.room.need(bytesOfEvent(fields));
    const id = idOf(step.publish(step.queue, fields));
    step.queue.stream.trim(keep + SPARE_EVENTS);
    return id;
  },

  trimEvents: (step: Step, { keep }: { keep: number }): number => step.queue.stream.trim(keep),

  lastEventId: (step: Step): string => step.lastEventId,

  /** Lists a connection until it is closed or its session ends. Returns the id after which later events come. */
  connect(step: Step, connection: { id: string; name: string; member: string }): string {
    step.queues.connections.set({ ...connection, score: step.context.session, order: step.nextOrder() });
    return step.lastEventId;
  },

  disconnect(step: Step, { id }: { id: string }): void {
    step.queues.connections.delete(id);
  },
};
