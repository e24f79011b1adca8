import type { Member } from './member.js';

/**
 * How a message travels.
 * - `group`: reliable and FIFO, among the members of a view.
 * - `link`: reliable and FIFO to one peer, whatever the view, until a `link-reset` notice.
 * - `urgent`: sent once, ahead of queued traffic. It may be lost, repeated or overtaken.
 */
export const lanes = ['group', 'link', 'urgent'] as const;
export type Lane = (typeof lanes)[number];

/** An encoded header, and those of the layers above it. Immutable, so a kept message can be sent again. */
export interface HeaderChain {
  readonly layerId: number;
  readonly version: number;
  readonly body: Buffer;
  readonly above: HeaderChain | undefined;
}

export interface Message {
  readonly sender: Member;
  /** Undefined for a multicast. */
  readonly to: Member | undefined;
  readonly lane: Lane;
  /** How many of the application's messages the payload holds. */
  readonly count: number;
  readonly headers: HeaderChain | undefined;
  /**
   * Shared between layers: replace it, never write to it. Another member's goes to listeners as it is, so a layer
   * that needs it after passing it up keeps a copy.
   */
  readonly payload: Buffer;
  /** On the way up: a state that this member has fetched already reflects it, so it is not delivered. */
  readonly covered?: boolean | undefined;
}

export const NO_BYTES: Buffer = Buffer.alloc(0);
