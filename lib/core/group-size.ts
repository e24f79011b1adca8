import type { View } from './view.js';

/**
 * In a group of up to this many, each member keeps in touch with every other. In a larger one that would cost too
 * much, so the layers send less for as long as nothing is wrong.
 */
export const SMALL_GROUP = 10;

export const isLargeView = (view: View | undefined): view is View =>
  view !== undefined && view.members.length > SMALL_GROUP;
