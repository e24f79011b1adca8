import type { ConsensusStatus } from '../core/services/consensus.js';
import type { QuorateError } from '../core/errors.js';
import type { Member } from '../core/member.js';
import type { StateSize } from '../core/services/replication.js';
import type { View } from '../core/view.js';
import type { ReceivedMessage } from './messenger.js';
import type { WaitOptions } from '../core/wait-options.js';

/** What a channel emits. */
export interface ChannelEvents {
  /** `connect` has taken the port and the files, and the member begins to look for the others. */
  listening: [];
  /** The members of the group have changed. */
  view: [view: View];
  /** A message has arrived, from another member or from this one. */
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
  /** The channel has closed, and its port and files are free. */
  close: [];
}

/** The options of `connect`. */
export interface ConnectOptions extends WaitOptions {
  /** A backup, as a path or a stream, on which this empty member founds a new cluster. */
  readonly restore?: string | URL | AsyncIterable<Uint8Array>;
}

/** The options of `send`. */
export interface SendOptions extends WaitOptions {
  /** One member of the view. Without it the message goes to all, this member included. */
  readonly to?: Member;
}

/** What `status()` returns. The consensus fields are there on a stack that has a consensus layer. */
export interface ChannelStatus extends Partial<ConsensusStatus>, Partial<StateSize> {
  /** This member's name. */
  readonly name: string;
  /** The cluster's name. Undefined before `connect`. */
  readonly cluster: string | undefined;
  /** This member. Undefined until it has its port. */
  readonly self: Member | undefined;
  /** The latest view. Undefined until it has joined. */
  readonly view: View | undefined;
  /** Whether `ready()` would resolve now. */
  readonly ready: boolean;
  /** What it waits for, in whole sentences. Undefined while it is ready. */
  readonly whyNotReady: string | undefined;
  /** How much input was refused as malformed or foreign. */
  readonly dropped: number;
}
