import type { ConsensusStatus } from '../core/services/consensus.js';
import type { QuorateError } from '../core/errors.js';
import type { Member } from '../core/member.js';
import type { StateSize } from '../core/services/replication.js';
import type { View } from '../core/view.js';
import type { ReceivedMessage } from './messenger.js';
import type { WaitOptions } from '../core/wait-options.js';

export interface ChannelEvents {
  view: [view: View];
  message: [message: ReceivedMessage];
  /** Follows a view that brings back members from whom this one was cut off: it may have missed multicasts. */
  gap: [view: View];
  /** The leader's name, or undefined while none is known. */
  leader: [leader: string | undefined];
  /** This member's session has begun, or with undefined has ended, and its locks and ephemeral entries with it. */
  session: [session: number | undefined];
  /** The cluster has gone on without a lost majority. Writes that were acknowledged after `keptUntil` may be lost. */
  recovered: [details: { readonly keptUntil: number }];
  /** On `elastic`: this member's replicated state has been dropped, and starts again. */
  reset: [];
  /** The member has stopped itself. `close` follows. */
  error: [error: QuorateError];
  close: [];
}

export interface ConnectOptions extends WaitOptions {
  /** A backup, as a path or a stream, on which this empty member founds a new cluster. */
  readonly restore?: string | URL | AsyncIterable<Uint8Array>;
}

export interface SendOptions extends WaitOptions {
  /** One member of the view. Without it the message goes to all, this member included. */
  readonly to?: Member;
}

export interface CloseOptions {
  /** False stops at once, as a crash would. */
  readonly graceful?: boolean;
  /** How long to go on finishing sends and calls, and leaving the group, in milliseconds. */
  readonly timeout?: number;
}

/** The consensus fields are there on a stack that has a consensus layer. */
export interface ChannelStatus extends Partial<ConsensusStatus>, Partial<StateSize> {
  readonly name: string;
  /** These three are known once `connect` has got that far. */
  readonly cluster: string | undefined;
  readonly self: Member | undefined;
  readonly view: View | undefined;
  readonly ready: boolean;
  /** What it waits for, in whole sentences. Undefined while it is ready. */
  readonly whyNotReady: string | undefined;
  /** How much input was refused as malformed or foreign. */
  readonly dropped: number;
}
