import type { Member } from './member.js';

/** The list of members in the group. Each join, leave, crash or merge makes a new view. */
export interface View {
  /** Identifies the view. All members that install this view see the same id, and no other view has it. */
  readonly id: string;
  /** Increases with every view that a member installs. Separate groups may use the same number. */
  readonly number: number;
  /** The members, oldest first. */
  readonly members: readonly Member[];
  /** The first of `members`. It leads the next view change. */
  readonly coordinator: Member;
  /** The members that were not in this member's previous view. */
  readonly joined: readonly Member[];
  /** The members of this member's previous view that are not in this one. */
  readonly left: readonly Member[];
  /**
   * The members that come from the same view as this member, itself included. They all delivered the same multicasts in
   * that view.
   */
  readonly together: readonly Member[];
  /** Whether this view unites groups that had separate views, as after a partition. */
  readonly merged: boolean;
  /**
   * When the group began, in milliseconds since the Unix epoch. After a merge, it is the time of the group that the
   * others joined.
   */
  readonly foundedAt: number;
}

/** A copy for the application, which may sort `members` in place. */
export const copyOfView = (view: View): View => ({
  ...view,
  members: [...view.members],
  joined: [...view.joined],
  left: [...view.left],
  together: [...view.together],
});
