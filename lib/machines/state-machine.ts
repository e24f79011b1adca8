import type { ApplyContext } from '../core/machine.js';

/** The context of the machine's methods that get no command. */
export interface VersionContext {
  /** This machine's version in the cluster. */
  readonly version: number;
}

/**
 * State that every member holds a copy of. Commands, queries, results and snapshots are JSON values.
 * All methods are synchronous.
 */
export interface StateMachine {
  /** The highest version that this code supports, from 1. The cluster moves to it once every member does. */
  readonly version?: number;
  /** Keeps the cluster from moving past this version, so that you can roll back to code that supports no higher version. */
  readonly holdVersion?: number | undefined;
  /**
   * Must give the same state and result at every member: no clock, randomness or IO. A throw rejects this command and
   * undoes nothing, so check before you change. If `apply` has an overload for each command, `submit` has the result
   * type of the command that it is given.
   */
  apply(command: never, context: ApplyContext): unknown;
  /** Answers a query. It must change nothing. Overloads work as they do for `apply`. */
  query?(query: never, context: VersionContext): unknown;
  /** Returns the whole state. A generator may yield the state in chunks instead, and then does not block the event loop. */
  snapshot(context: VersionContext): unknown;
  /** Called on a new machine with what `snapshot` returned, or once with each chunk that it yielded. */
  restore(snapshot: never, context: VersionContext): void;
  /** Converts the state to `context.version`. It runs at every member, at the log index where that version takes effect. */
  upgrade?(context: VersionContext): void;
}

/** Functions that each make a new state machine, by the machine's name. */
export type StateMachines = Readonly<Record<string, () => StateMachine>>;

/** What a block's `apply`, `sessionEnded` and `advance` are told. */
export interface BlockContext extends ApplyContext {
  /**
   * The time that timers go by, in milliseconds. It is the same at every replica. Unlike `time`, it does not jump when
   * the cluster corrects a wrong clock.
   */
  readonly expiryTime: number;
}

/** The state machine of a block. It can also react to the end of a session, and to the passing of time. */
export interface BlockMachine extends StateMachine {
  /** The same as `StateMachine.apply`, with a block's context. */
  apply(command: never, context: BlockContext): unknown;
  /** The session `context.session` has ended, because its member has closed, crashed or lost touch. */
  sessionEnded?(context: BlockContext): void;
  /**
   * The `expiryTime` at which `advance` is next due, or undefined for never. It is called often, and must change
   * nothing.
   */
  dueAt?(context: VersionContext): number | undefined;
  /** Called once `context.expiryTime` has reached `dueAt()`, before any later command. It must handle all that is due. */
  advance?(context: BlockContext): void;
}

export const MAX_VERSION = 10_000;
