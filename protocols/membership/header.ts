import type { Stack } from '../../lib/core/layer.js';
import { memberSchema, type Member } from '../../lib/core/member.js';
import { viewSummarySchema } from '../../lib/core/notice.js';
import type { ValueOf, VariantOf } from '../../lib/core/schema.js';
import type { View } from '../../lib/core/view.js';

/** The sender's current view. A member with no view has the id '' and the number 0. */
const viewRef = { viewId: 'string', viewNumber: 'long' } as const;

/**
 * All of these travel on the urgent lane, so a full window does not delay them. Each is sent again until it is
 * answered, and is harmless if repeated. A flush is identified by its leader and that leader's `attempt` number.
 */
export const gmsHeader = {
  /** Asks the coordinator of another group to join the sender's group. */
  mergeRequest: { viewSummary: viewSummarySchema },
  /** Asks to admit a new member, or a whole group. It is queued only if it answers an `invite`. */
  join: { ...viewRef, members: [memberSchema], invited: 'boolean', askedAt: 'double' },
  /**
   * The reply to a first `join`. It shows that traffic flows both ways, and how fast, before the group pauses for the
   * joiner. `layers` are those that every member must have.
   */
  invite: { layers: ['string'], askedAt: 'double' },
  /** Asks a member whether it is alive, because a joiner has the same name. */
  nameCheck: {},
  nameCheckReply: {},
  /** Tells the joiner that a live member has its name. */
  nameTaken: { holder: memberSchema },
  leave: {},
  /** The sender is paused for a flush whose leader has fallen silent. */
  stuck: { viewId: 'string' },
  /** Tells all members to suspect one that has blocked the sender's window for too long. */
  suspect: { viewId: 'string', memberId: 'string' },
  /** Starts a flush. `viewId` is the view that the receiver should be in. `invited` means that it is not the leader's. */
  prepare: { attempt: 'long', viewId: 'string', invited: 'boolean' },
  /** The reply to `prepare`: how many multicasts the sender has delivered from each member, by rank. */
  report: { attempt: 'long', viewNumber: 'long', rank: 'int', counts: ['long'] },
  /** The sender will not take part in this flush. */
  decline: { attempt: 'long', ...viewRef },
  /** The next view, and what to deliver first. `holders` are ranks in the receiver's view, `together` ranks in the next. */
  cut: {
    attempt: 'long',
    number: 'long',
    members: [memberSchema],
    together: ['int'],
    merged: 'boolean',
    foundedAt: 'long',
    counts: ['long'],
    holders: ['int'],
  },
  /** How much of the cut the sender has yet to deliver. At 0 it is ready for the next view. */
  progress: { attempt: 'long', remaining: 'long' },
  /** All participants have delivered the cut, so each installs the view. */
  commit: { attempt: 'long' },
  /** Tells the sender's coordinator of another group, which the coordinator may not reach by itself. */
  otherGroup: { viewSummary: viewSummarySchema },
} as const;

export type GmsStack = Stack<typeof gmsHeader>;
export type Header<Type extends keyof typeof gmsHeader = keyof typeof gmsHeader> = VariantOf<
  typeof gmsHeader,
  Type
>;

export const viewRefOf = (view: View | undefined): ValueOf<typeof viewRef> => ({
  viewId: view?.id ?? '',
  viewNumber: view?.number ?? 0,
});

/** A view is named after the flush that made it. */
export const viewIdOf = (leader: Member, attempt: number): string => `${leader.id}-${attempt}`;
