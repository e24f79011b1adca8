import { memberSchema, type Member } from './member.js';
import type { View } from './view.js';

/** Where a member stands, as it tells those who look for it. */
export interface ViewSummary {
  readonly viewId: string;
  readonly viewNumber: number;
  readonly size: number;
  readonly foundedAt: number;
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

/** Detectors repeat a suspicion at least this often. */
export const SUSPICION_REPEAT_MS = 500;

/** What a layer tells the layers above it, apart from messages. */
export type Notice =
  /** The member's end of a connection closed, or nothing listens at its address any more. */
  | { readonly type: 'disconnected'; readonly member: Member }
  /** Discovery heard from a member. One that has no view yet has no standing. */
  | { readonly type: 'found'; readonly member: Member; readonly viewSummary: ViewSummary | null }
  /** A member was heard from in a view that is not ours. */
  | {
      readonly type: 'elsewhere';
      readonly member: Member;
      readonly viewId: string;
      readonly viewNumber: number;
    }
  /** A member seems dead. Detectors repeat this while they think so, and it lapses when they stop. */
  | { readonly type: 'suspect'; readonly member: Member }
  /** A member has kept a send window shut for too long, alive or not. */
  | { readonly type: 'obstructing'; readonly member: Member }
  /** Messages to or from this peer on the `link` lane may have been dropped, or may come again. */
  | { readonly type: 'link-reset'; readonly name: string }
  /** A group that ours would merge with has a member of our name. This member stops, unless a layer calls `keep`. */
  | { readonly type: 'name-taken'; readonly holder: Member; keep(): void }
  /** A window has opened: `hasRoom` is worth asking again. */
  | { readonly type: 'room' };
