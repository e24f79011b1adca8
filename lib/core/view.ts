import type { Member } from './member.js';

/** Who is in the group, as one member sees it between two changes. */
export interface View {
  /** The same at every member that has this view, and at no other view. */
  readonly id: string;
  /** Grows with every view that a member installs. */
  readonly number: number;
  /** Oldest first. */
  readonly members: readonly Member[];
  /** The first member. It runs the next view change. */
  readonly coordinator: Member;
  /** In this view, and not in this member's previous one. */
  readonly joined: readonly Member[];
  /** In this member's previous view, and not in this one. */
  readonly left: readonly Member[];
  /** Those who came from the same view as this member, and delivered the same multicasts in it. */
  readonly together: readonly Member[];
  /** Whether this view unites members that had been in different views. */
  readonly merged: boolean;
  /** The wall time at which the group began. A merged group keeps that of the side that the other joined. */
  readonly foundedAt: number;
}

/** For the application, which may well sort `members` in place. */
export const copyOfView = (view: View): View => ({
  ...view,
  members: [...view.members],
  joined: [...view.joined],
  left: [...view.left],
  together: [...view.together],
});
