import { Buffer } from 'node:buffer';
import type { Connection, ConnectionEvents } from '../env.js';
import type { ErrorCode, QuorateError } from '../errors.js';
import type { Machine, MachineFactories, Result } from '../machine.js';

/** A query to this machine name reads nothing. It only waits until a linearizable read is possible. */
export const NO_MACHINE = '';

/** The subject under which a client gets what a machine emits. */
export const MACHINE_EVENTS = '\0events';

/** A session's timeout, and how long the outcomes of its commands with idempotency keys are kept. */
export const SESSION_DEFAULTS = { timeoutMs: 10_000, retentionMs: 3_600_000 } as const;

/** A command's refusal by its machine, the same at every replica. */
export interface Refusal {
  readonly code: ErrorCode;
  readonly message: string;
}

/**
 * The bytes of a command or query. A `Buffer` is such a thing. So is an object that encodes itself on demand, which
 * saves making a buffer for each call. It must give the same bytes every time, and never throw.
 */
export interface CommandBytes {
  /** How many bytes `copy` writes. */
  readonly length: number;
  /** Writes all of the bytes into `target`, which has room for them from `at` on. */
  copy(target: Buffer, at: number): void;
}

export function bufferOf(bytes: CommandBytes): Buffer {
  if (Buffer.isBuffer(bytes)) return bytes;
  const buffer = Buffer.allocUnsafe(bytes.length);
  bytes.copy(buffer, 0);
  return buffer;
}

/** One command or query of this channel. At most one of `resolve` and `reject` is called. A withdrawn call ignores both. */
export interface Call {
  /** The name of the block or machine. */
  readonly machine: string;
  /** A command goes into the log. A query only reads. */
  readonly kind: 'command' | 'query';
  /** What the machine is given. */
  readonly bytes: CommandBytes;
  /** A command whose key has been used before is not applied again. */
  readonly idempotencyKey: string | undefined;
  /** The memory that the call holds until it ends. The default is its bytes plus `limits.callOverheadBytes`. */
  readonly cost?: number;
  /** Called when many calls are waiting. The call should then keep no more memory alive than its `cost`. */
  compact?(): void;
  /** Set by the service once the command has left this member, and so may take effect. */
  sent: boolean;
  /** Set by the caller when it has stopped waiting. A command that is unsent by then is never sent. */
  withdrawn: boolean;
  /** Called with the machine's result. */
  resolve(result: Result): void;
  /** Called if the machine has refused the call, or the call cannot be completed. */
  reject(error: QuorateError): void;
}

/** What the `Replication` service needs from the channel above it. */
export interface ReplicationHost {
  readonly machines: MachineFactories;
  hasListeners(machine: string): boolean;
  /** A machine emitted an event. `isReplay` is true if the entry behind it predates this member's join or restart. */
  event(machine: string, event: unknown, isReplay: boolean): void;
  /** A machine called `notify`. */
  notified(machine: string, subject: string, note: string | undefined, isReplay: boolean): void;
  /** Notifications may have been missed, as when a snapshot replaces the state. */
  missed(isReplay: boolean): void;
  /** The leader, or this member's readiness, may have changed. */
  statusChanged(): void;
  /** This channel's session or its lease has changed. */
  leaseChanged(): void;
  /** The cluster has continued without a lost majority. Writes after the time `keptUntil` are lost. */
  recovered(keptUntil: number): void;
  /** The state has been dropped, and starts again empty. */
  reset(): void;
}

/** The part of a service that runs beside its machine at each member, and may know what is not in the log. */
export interface LeaderService {
  /** The leader or the term has changed. Whatever this service decided as leader before is void. */
  leaderChanged(leads: boolean): void;
  /** Called at the leader with a note that some member's service has sent with `tellLeader`. */
  note(note: Buffer): void;
  /**
   * A leader has received the note that this member sent at `sentAt`, by this member's clock. A quorum has confirmed
   * that leader since.
   */
  noteHeard(sentAt: number): void;
  /** A snapshot has just replaced the machine. No call has ended since. */
  machineReplaced(): void;
}

/** What a `LeaderService` can do. */
export interface LeaderServicePort {
  /** Sends a note of less than 1 MiB. It is never logged, and may be lost. */
  tellLeader(note: Buffer): void;
  /**
   * Appends a command that belongs to no session, and returns whether it was appended. The command is never forwarded
   * or queued, so a leader that has been replaced can decide nothing.
   */
  proposeAsLeader(command: Buffer): boolean;
  /** The time that a command would get now. 0 unless this member leads. */
  time(): number;
}

/** The size of the replicated state, and its limit. */
export interface StateSize {
  /** The memory that the state is estimated to take at each member. */
  readonly stateBytes: number;
  /**
   * The size past which growth is refused: the smallest capacity of any member. Undefined if no member has declared
   * one.
   */
  readonly stateLimitBytes: number | undefined;
}

/** State machines on top of consensus, with each channel's calls taking effect once and in order. */
export interface Replication {
  /**
   * The channel calls this once, while the stack is built.
   * @internal
   */
  attach(host: ReplicationHost): void;
  /** Registers the code that runs beside this machine, and decides for it while this member leads. */
  setLeaderService(machine: string, service: LeaderService): LeaderServicePort;
  /**
   * Queues a call. Throws if the call is too large, or if too many calls wait. Set `isExempt` for a call that frees
   * something: such a call is queued however many wait.
   */
  call(call: Call, isExempt?: boolean): void;
  /**
   * Only a client has it, since it must ask for each subject that it wants.
   * @internal
   */
  listen?(machine: string, subject: string, isWanted: boolean): void;
  /** Text that completes "waiting for ...", if calls to this machine wait until every member has the machine. */
  obstacle(machine: string): string | undefined;
  /** Makes a close leave the session to its timeout, because work that relies on it has not ended. */
  keepSession(): void;
  /** Runs a query on this member's copy: at once, unless a snapshot is being restored or a replay has yet to be verified. */
  readLocally(read: Call): void;
  /** The machine's version in the cluster, as far as this member has applied the log. */
  version(machine: string): number;
  /** This member's copy of the machine, which may be behind. Do not keep the copy: installing a snapshot replaces it. */
  local(machine: string): Machine;
  /** Whether a leader is known, and this member has caught up and has a session. */
  isReady(): boolean;
  /** The size of the state and its limit, as far as this member has applied the log. */
  size(): StateSize;
  /** This channel's session, and the time on this member's monotonic clock before which no leader will end it. */
  lease(): { readonly session: number | undefined; readonly endsAt: number };
  /**
   * Takes over the connection of a client.
   * @internal
   */
  acceptClient(connection: Connection): ConnectionEvents;
  /** Removes and returns the calls that have not ended. Call this once the member has stopped. */
  abandon(): Call[];
}

type NeedsCopy = 'setLeaderService' | 'version' | 'local';

/** What handles need. A client has it too, although it has no copy of the state. */
export type CallService = Omit<Replication, NeedsCopy | 'size' | 'acceptClient'> &
  Partial<Pick<Replication, NeedsCopy>>;
