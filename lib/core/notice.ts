import { memberSchema, type Member } from './member.js';
import type { View } from './view.js';

/** What a member tells others about its view during discovery. It is enough to decide which group joins which. */
export interface ViewSummary {
  /** The view's `id`. */
  readonly viewId: string;
  /** The view's `number`. */
  readonly viewNumber: number;
  /** How many members the view has. */
  readonly size: number;
  /** When the group began, in milliseconds since the Unix epoch. */
  readonly foundedAt: number;
  /** The view's coordinator, which takes requests to join. */
  readonly coordinator: Member;
}

export const viewSummarySchema = {
  viewId: 'string',
  viewNumber: 'long',
  size: 'int',
  foundedAt: 'long',
  coordinator: memberSchema,
} as const;

export const summaryOf = ({ id, number, members, coordinator, foundedAt }: View): ViewSummary => ({
  viewId: id,
  viewNumber: number,
  size: members.length,
  foundedAt,
  coordinator,
});

/** Failure detectors repeat a suspicion at least this often. */
export const SUSPICION_REPEAT_MS = 500;

/** An event that a layer reports to the layers above it. Send one with `stack.notify`. */
export type Notice =
  /** The member closed its connection, or nothing listens at its address any more. */
  | { readonly type: 'disconnected'; readonly member: Member }
  /** Discovery has heard from a member. `viewSummary` is null if that member has no view yet. */
  | { readonly type: 'found'; readonly member: Member; readonly viewSummary: ViewSummary | null }
  /** A heartbeat shows that a member is in another view than ours. */
  | {
      readonly type: 'elsewhere';
      readonly member: Member;
      readonly viewId: string;
      readonly viewNumber: number;
    }
  /** A member seems dead. Failure detectors repeat this notice, and the suspicion lapses when they stop. */
  | { readonly type: 'suspect'; readonly member: Member }
  /** A member has not acknowledged a full send window for `max_block_time`. It may be alive. */
  | { readonly type: 'obstructing'; readonly member: Member }
  /** Messages to or from this peer on the `link` lane may have been dropped, or may come again. */
  | { readonly type: 'link-reset'; readonly name: string }
  /** A group that ours would merge with has a member of our name. This member stops, unless a layer calls `keep`. */
  | { readonly type: 'name-taken'; readonly holder: Member; keep(): void }
  /** A send window has room again, so `hasRoom` may now return true. */
  | { readonly type: 'room' };
