import { channel, tracingChannel, type TracingChannel } from 'node:diagnostics_channel';
import type { View } from './view.js';

/** The message of the tracing channel `quorate:call`. All events of one call get the same object. */
export interface CallTrace {
  /** The name of the member or the client that makes the call. */
  readonly caller: string;
  /** Whether the caller is a `Client`. */
  readonly isClient: boolean;
  /** The name of the block or machine. Undefined for a call that only waits for the caller to catch up. */
  readonly block: string | undefined;
  /** A command writes, and a query reads. An `acquire` waits for a lock, a permit or the lead of an election. */
  readonly kind: 'command' | 'query' | 'acquire';
  /** Whether it is a query with `local: true`. */
  readonly local: boolean;
  /** What the call rejects with, from the `error` event on. */
  readonly error?: unknown;
}

/** The message of the tracing channel `quorate:rpc`. All events of one call get the same object. */
export interface RpcTrace {
  /** The name of the member that makes the call. */
  readonly caller: string;
  /** The name of the `Rpc`. */
  readonly service: string;
  /** The name of the method. */
  readonly method: string;
  /** The names of the members that are called. Undefined for a call to the whole view. */
  readonly to: readonly string[] | undefined;
  /** What the call rejects with, from the `error` event on. */
  readonly error?: unknown;
}

/** The message of the diagnostics channel `quorate:view`. */
export interface ViewMessage {
  /** The name of the member that has installed the view. */
  readonly member: string;
  /** The name of its cluster. */
  readonly cluster: string;
  /** The view, as the `'view'` event has it. */
  readonly view: View;
}

/* Check `hasSubscribers` before you build a message or a closure, so that nothing is allocated while nobody listens. */
export const callTracing = tracingChannel<unknown, CallTrace>('quorate:call');
export const rpcTracing = tracingChannel<unknown, RpcTrace>('quorate:rpc');
export const viewChannel = channel('quorate:view');

const ignore = (): void => undefined;

/**
 * Traces the promise that `call` returns, and handles its rejection. The caller must wait on a promise that does not
 * follow from the trace. One that did would settle later, and so change places with other calls and with events.
 */
export function trace<Message extends object>(
  tracing: TracingChannel<unknown, Message>,
  message: Message,
  call: () => Promise<unknown>,
): void {
  // Node puts the result into the message, and the result is the user's data.
  Object.defineProperty(message, 'result', { set: ignore });
  tracing.tracePromise(call, message).catch(ignore);
}
