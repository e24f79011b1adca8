import { QuorateError } from './errors.js';

/** A machine's answer. Immutable, because it is kept until its caller has seen it. */
export type Result = null | boolean | number | string | Buffer;

export interface ApplyContext {
  /** The command's place in the log. */
  readonly position: { readonly term: number; readonly index: number };
  /** The leader's wall time in milliseconds. The same at every replica, and it never falls. */
  readonly time: number;
  /** Stands for the channel that sent the command. */
  readonly session: number;
  /** The version of this machine that holds in the cluster. */
  readonly version: number;
  /** Tells this member's listeners, once the command has been applied. It never throws. */
  readonly emit: (event: unknown) => void;
}

export interface MachineContext extends ApplyContext {
  /** The wall time at which this cluster was founded. */
  readonly foundedAt: number;
  /** The time from which fencing tokens count. */
  readonly tokenFloor: number;
  /** `time`, less all corrections. Its differences are time that has passed, so it is what things expire by. */
  readonly expiryTime: number;
  readonly clusterId: string;
  /** The command is from before this member joined or restarted. This differs between replicas. */
  readonly isReplay: boolean;
  /** The command is from a log of format 1, where `emit` threw for an event that is not JSON. */
  readonly isFormat1: boolean;
  /** Whether the state may take this much more memory. If not, refuse with `stateFull()` and change nothing. */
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

/** A state machine as REPLICA hosts it: bytes in. Blocks implement it, and users' machines are adapted to it. */
export interface Machine {
  /** The highest that this code supports. The default is 1. */
  readonly version?: number | undefined;
  /** The cluster does not move past this version while this code is a member. The default is `version`. */
  readonly holdVersion?: number | undefined;
  apply(command: Buffer, context: MachineContext): Result;
  query(query: Buffer, version: number): Result;
  snapshot(version: number): Iterable<Buffer>;
  /** The chunks of `snapshot`, to be read while commands are applied. It must be quick for a state of any size. */
  capture?(version: number): Capture;
  /** The memory that its state takes. It follows from the contents alone, so it is the same at every replica. */
  readonly heldBytes?: number;
  /**
   * Called on a new machine before its first chunk, so that it can free the memory of `previous` while it restores.
   * `previous` stays the local copy until the swap, but is never applied to or captured again. `emit` tells listeners
   * of differences that are too large to be kept for `replaces`.
   */
  takeOver?(previous: this, emit: (event: unknown) => void): void;
  /** Called on a new machine, once for each chunk of a snapshot. */
  restore(chunk: Buffer, version: number): void;
  /** Only users' machines have it, and checkpoints are for them. A state of more than `maxBytes` gives no digests. */
  digest?(version: number, maxBytes: number): { readonly digests: Digest[]; readonly bytes: number };
  /** Only users' machines have it: roughly the memory that this chunk of their snapshot takes. */
  bytesOf?(chunk: Buffer): ChunkSize;
  /** Only users' machines have it: whether the caller has said that this command does not make the state grow. */
  freesMemory?(command: Buffer): boolean;
  /** A hash of the source text of a user's machine. */
  readonly fingerprint?: number;
  /** From here on in the log, this version holds. It is called for each, with none skipped. */
  upgrade?(version: number): void;
  /** Called at each change of the voters and after a restore, since no command need follow a forced recovery. */
  noteFounding?(foundedAt: number, hasParent: boolean): void;
  /** The session in `context` has ended. */
  sessionEnded?(context: MachineContext): void;
  /** The `expiryTime` at which it next wants `advance`. It may be too early, but never too late. */
  dueAt?(): number;
  advance?(context: MachineContext): void;
  /**
   * This machine takes the place of `previous`. It yields the events that tell listeners what differs, and
   * undefined for each step that finds nothing, so that a long comparison can be paused.
   */
  replaces?(previous: this): Iterable<unknown>;
}

export type MachineFactories = ReadonlyMap<string, () => Machine>;
