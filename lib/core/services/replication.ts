import type { ErrorCode, QuorateError } from '../errors.js';
import type { Machine, MachineFactories, Result } from '../machine.js';

/** A query to this name reads nothing, and so only waits until a read could be made. */
export const NO_MACHINE = '';

/** A command's refusal by its machine, the same at every replica. */
export interface Refusal {
  readonly code: ErrorCode;
  readonly message: string;
}

/** One command or query of this channel. At most one of `resolve` and `reject` is called. A withdrawn call ignores both. */
export interface Call {
  /** The name of the block or machine. */
  readonly machine: string;
  /** A command goes into the log. A query only reads. */
  readonly kind: 'command' | 'query';
  /** What the machine is given. */
  readonly bytes: Buffer;
  /** A command whose key has been used before is not applied again. */
  readonly idempotencyKey: string | undefined;
  /** The memory that it holds until it ends. The default is its bytes and `limits.callOverheadBytes`. */
  readonly cost?: number;
  /** Many calls are waiting, so this one should keep no memory alive beyond its cost. */
  compact?(): void;
  /** Set by the service once the command has left this member, and so may take effect. */
  sent: boolean;
  /** Set by the caller when it has stopped waiting. A command that was not sent by then never is. */
  withdrawn: boolean;
  /** Called with the machine's result. */
  resolve(result: Result): void;
  /** Called if the machine has refused it, or it cannot be completed. */
  reject(error: QuorateError): void;
}

/** What the `Replication` service needs from the channel above it. */
export interface ReplicationHost {
  readonly machines: MachineFactories;
  hasListeners(machine: string): boolean;
  /** A machine emitted an event. `isReplay`: its cause is from before this member joined or restarted. */
  event(machine: string, event: unknown, isReplay: boolean): void;
  /** The leader, or this member's readiness, may have changed. */
  statusChanged(): void;
  /** This channel's session or its lease has changed. */
  leaseChanged(): void;
  /** The cluster has gone on without a lost majority, and without what that took after this time. */
  recovered(keptUntil: number): void;
  /** The state has been dropped, and starts again empty. */
  reset(): void;
}

/** The part of a service that runs beside its machine at each member, and may know what is not in the log. */
export interface LeaderService {
  /** Another member or term leads, or none. Whatever this service decided as leader before is void. */
  leaderChanged(leads: boolean): void;
  /** At the leader: the service at some member has sent this with `tellLeader`. */
  note(note: Buffer): void;
  /** Our note from that time on our own clock was taken by a leader, whom a quorum confirmed afterwards. */
  noteHeard(sentAt: number): void;
  /** A snapshot has just replaced the machine. No call has ended since. */
  machineReplaced(): void;
}

/** What a `LeaderService` can do. */
export interface LeaderServicePort {
  /** Sends a note of less than 1 MiB. It is never logged, and may be lost. */
  tellLeader(note: Buffer): void;
  /**
   * Appends a command that belongs to no session. It is never forwarded or kept for later, so a leader that
   * has been replaced can decide nothing. False unless it was appended.
   */
  proposeAsLeader(command: Buffer): boolean;
  /** The time that a command would get now. 0 unless this member leads. */
  time(): number;
}

/** The size of the replicated state, and its limit. */
export interface StateSize {
  /** The memory that the state is estimated to take at each member. */
  readonly stateBytes: number;
  /** The size past which growth is refused: the least that any member can hold. Undefined if none has declared a limit. */
  readonly stateLimitBytes: number | undefined;
}

/** State machines on top of consensus, with each channel's calls taking effect once and in order. */
export interface Replication {
  /**
   * The channel calls it once, while the stack is built.
   * @internal
   */
  attach(host: ReplicationHost): void;
  /** Registers the code that runs beside this machine, and decides for it while this member leads. */
  setLeaderService(machine: string, service: LeaderService): LeaderServicePort;
  /** Throws if the call is too large, or if too many calls wait. `givesBack`: it frees something, so it may always wait. */
  call(call: Call, givesBack?: boolean): void;
  /** Completes "waiting for ...", if calls to that machine wait for members to have it. */
  obstacle(machine: string): string | undefined;
  /** Makes a close leave the session to its timeout, because work that relies on it has not ended. */
  keepSession(): void;
  /** Runs a query on this member's copy: at once, unless a snapshot is being restored or a replay has yet to be verified. */
  readLocally(read: Call): void;
  /** The version of that machine that holds in the cluster, as far as this member has applied the log. */
  version(machine: string): number;
  /** This member's copy, which may be behind. A snapshot install replaces it, so do not keep it. */
  local(machine: string): Machine;
  /** Whether a leader is known, and this member has caught up and has a session. */
  isReady(): boolean;
  /** What the state takes, and the most that it may, as far as this member has applied the log. */
  size(): StateSize;
  /** This channel's session, and until when on our own monotonic clock no leader will end it. */
  lease(): { readonly session: number | undefined; readonly endsAt: number };
  /** For a member that has stopped: hands back the calls that have not ended. */
  abandon(): Call[];
}
