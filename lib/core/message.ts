import { Buffer } from 'node:buffer';
import type { Member } from './member.js';

/** A lane's place in this list is its number on the wire. */
export const lanes = ['group', 'link', 'urgent'] as const;

/**
 * How a message travels.
 * - `group`: reliable and in the order sent (FIFO), among the members of a view.
 * - `link`: reliable and FIFO to one peer, whatever the view, until a `link-reset` notice.
 * - `urgent`: sent once, ahead of queued traffic. It may be lost, repeated or overtaken.
 */
export type Lane = (typeof lanes)[number];

/** One layer's encoded header, linked to those of the layers above it. It is immutable, so a message can be resent. */
export interface HeaderChain {
  /** The CRC-32 of the layer's name. */
  readonly layerId: number;
  /** The `version` in the layer's declaration. */
  readonly version: number;
  /** The header's fields, encoded with Avro. */
  readonly body: Buffer;
  /** The header of the next layer up, if there is one. */
  readonly above: HeaderChain | undefined;
}

/** A message as layers see it. Its payload is usually a batch of the application's messages. */
export interface Message {
  /** The member that sent it. */
  readonly sender: Member;
  /** The recipient, or undefined for a multicast. */
  readonly to: Member | undefined;
  /** How it travels. */
  readonly lane: Lane;
  /** How many of the application's messages the payload holds. It is 0 for a layer's own message. */
  readonly count: number;
  /** The encoded headers, lowest layer first. The stack adds and removes them for each layer. */
  readonly headers: HeaderChain | undefined;
  /**
   * The bytes to deliver. Layers share this buffer, so replace it and never write to it. Listeners may write to a
   * received payload, so copy it if you need it after passing it up.
   */
  readonly payload: Buffer;
  /**
   * Set on the way up if the state that this member has fetched already includes this message. Listeners do not get it.
   */
  readonly covered?: boolean | undefined;
}

export const NO_BYTES: Buffer = Buffer.alloc(0);
