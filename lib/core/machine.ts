import { QuorateError } from './errors.js';

/** A machine's answer. Immutable, because it is kept until its caller has seen it. */
export type Result = null | boolean | number | string | Buffer;

/** What `apply` is told about a command. */
export interface ApplyContext {
  /** The command's place in the log. */
  readonly position: {
    /** The term of the leader that logged it. */
    readonly term: number;
    /** Counts the entries of the log, from 1. */
    readonly index: number;
  };
  /** The leader's wall time in milliseconds. The same at every replica, and it never falls. */
  readonly time: number;
  /** The id of the session of the channel that sent the command. */
  readonly session: number;
  /** The version of this machine that holds in the cluster. */
  readonly version: number;
  /** Tells this member's listeners, once the command has been applied. It never throws. */
  readonly emit: (event: unknown) => void;
}

/** What the machine of a binary block is told. The object is reused, so do not keep it. */
export interface MachineContext extends ApplyContext {
  /** The wall time at which this cluster was founded. */
  readonly foundedAt: number;
  /** The time from which fencing tokens count. */
  readonly tokenFloor: number;
  /** The time that timers go by. Unlike `time`, it does not jump when the cluster corrects a wrong clock. */
  readonly expiryTime: number;
  /** Random, and new after a restore, a forced recovery or a reset. */
  readonly clusterId: string;
  /** The command is from before this member joined or restarted. This differs between replicas. */
  readonly isReplay: boolean;
  /** The command is from a log of format 1, where `emit` threw for an event that is not JSON. */
  readonly isFormat1: boolean;
  /**
   * Whether anything at this member listens to the machine's events. If not, an event that is no string may be left
   * out. This differs between replicas.
   */
  readonly hasListeners: boolean;
  /**
   * Calls the listeners that `onNotify` has for this subject, at every member and every client. It costs next to nothing
   * if there are none. Several calls with no note may reach a listener as one.
   */
  notify(subject: string, note?: string): void;
  /** The memory that the whole state may take. It is the same at every replica, and may be `Infinity`. */
  readonly stateLimit: number;
  /** Whether the state may take this much more memory. If not, throw a `QuorateError` with `STATE_FULL`, and change nothing. */
  hasRoomFor(bytes: number): boolean;
}

/** REPLICA gives the caller a message with the figures. */
export const stateFull = (): QuorateError =>
  new QuorateError(
    'STATE_FULL',
    'The replicated state is at its limit. Delete some of it, or give the members more memory.',
  );

/** A machine's state as it was at one index. Later commands do not change it. */
export interface Capture {
  /** What `snapshot` would have yielded at that index. */
  readonly chunks: Iterable<Buffer>;
  /** Called once, whether or not all chunks were read. */
  release(): void;
}

/** A hash of part of a machine's state. Two can be compared only if they have the same `format`. */
export interface Digest {
  readonly format: number;
  readonly value: number;
}

export const differ = (these: readonly Digest[], those: readonly Digest[]): boolean =>
  these.some(({ format, value }) => those.some((other) => other.format === format && other.value !== value));

/** The heap that a chunk of a snapshot takes: as values, and as one string. */
export interface ChunkSize {
  readonly parsed: number;
  readonly text: number;
}

/** The state machine of a binary block. REPLICA hosts only this kind: a JSON machine is adapted to it. */
export interface Machine {
  /** The highest that this code supports. The default is 1. */
  readonly version?: number | undefined;
  /** The cluster does not move past this version while this code is a member. The default is `version`. */
  readonly holdVersion?: number | undefined;
  /** Must give the same state and result at every member. A throw rejects the command, and undoes nothing. */
  apply(command: Buffer, context: MachineContext): Result;
  /**
   * Called instead of `apply`, with the command as a range of a larger buffer. That saves making a Buffer for each
   * command. Only the machines of built-in blocks have it.
   * @internal
   */
  applyInPlace?(batch: Buffer, start: number, end: number, context: MachineContext): Result;
  /** Must change nothing. */
  query(query: Buffer, version: number): Result;
  /** The whole state, in chunks. No command is applied while they are read, unless the machine has `capture`. */
  snapshot(version: number): Iterable<Buffer>;
  /** The chunks of `snapshot`, to be read while commands are applied. It must be quick for a state of any size. */
  capture?(version: number): Capture;
  /** The memory that its state takes. It follows from the contents alone, so it is the same at every replica. Without it, the leader measures the snapshot, and `capture` is not used. */
  readonly heldBytes?: number;
  /**
   * Called on a new machine before its first chunk, so that it can free the memory of `previous` while it restores.
   * `previous` stays the local copy until the swap, but is never applied to or captured again. `emit` tells listeners
   * of differences that are too large to be kept for `replaces`.
   */
  takeOver?(previous: this, emit: (event: unknown) => void): void;
  /** Called on a new machine, once for each chunk of a snapshot. */
  restore(chunk: Buffer, version: number): void;
  /**
   * For checkpoints. JSON machines have it. A state of more than `maxBytes` gives no digests.
   * @internal
   */
  digest?(version: number, maxBytes: number): { readonly digests: Digest[]; readonly bytes: number };
  /**
   * Roughly the memory that this chunk of a JSON machine's snapshot takes.
   * @internal
   */
  bytesOf?(chunk: Buffer): ChunkSize;
  /**
   * For a JSON machine: whether the caller has said that this command does not make the state grow.
   * @internal
   */
  freesMemory?(command: Buffer): boolean;
  /**
   * A hash of the source text of a JSON machine.
   * @internal
   */
  readonly fingerprint?: number;
  /** From here on in the log, this version holds. It is called for each, with none skipped. */
  upgrade?(version: number): void;
  /** Called at each change of the voters and after a restore, since no command need follow a forced recovery. */
  noteFounding?(foundedAt: number, hasParent: boolean): void;
  /** The session in `context` has ended. */
  sessionEnded?(context: MachineContext): void;
  /** The `expiryTime` at which it next wants `advance`. It may be too early, but never too late. Undefined is never. */
  dueAt?(version: number): number | undefined;
  /** Called once `dueAt` has come, before any later command. It handles whatever is due by `context.expiryTime`. */
  advance?(context: MachineContext): void;
  /**
   * This machine takes the place of `previous`. It yields the events that tell listeners what differs, and
   * undefined for each step that finds nothing, so that a long comparison can be paused.
   */
  replaces?(previous: this): Iterable<unknown>;
  /**
   * The one event of a machine that has no `replaces`, and so lets its predecessor be freed before the restore.
   * @internal
   */
  readonly restoredEvent?: unknown;
}

/** REPLICA trusts a machine that has such a name, so a channel gives none to a user's. */
export const isReservedName = (name: string): boolean => name.startsWith('quorate.');

/** Functions that each make a new machine, by its name. */
export type MachineFactories = ReadonlyMap<string, () => Machine>;
