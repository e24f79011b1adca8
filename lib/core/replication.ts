import type { ErrorCode, QuorateError } from './errors.js';

/** A machine's answer. Immutable, because it is kept until its caller has seen it. */
export type Result = null | boolean | number | string | Buffer;

export interface ApplyContext {
  /** The command's place in the log. */
  readonly position: { readonly term: number; readonly index: number };
  /** The leader's wall time in milliseconds. The same at every replica, and it never falls. */
  readonly time: number;
  /** Stands for the channel that sent the command. */
  readonly session: number;
  /** Tells this member's listeners, once the command has been applied. */
  readonly emit: (event: unknown) => void;
}

/** A state machine as REPLICA hosts it: bytes in. Blocks implement it, and users' machines are adapted to it. */
export interface Machine {
  apply(command: Buffer, context: ApplyContext): Result;
  query(query: Buffer): Result;
  snapshot(): Iterable<Buffer>;
  /** Called on a new machine, once for each chunk of a snapshot. */
  restore(chunk: Buffer): void;
  /** This restored machine takes the place of `previous`: a chance to tell listeners what differs. */
  replaces?(previous: this, emit: (event: unknown) => void): void;
}

export type MachineFactories = ReadonlyMap<string, () => Machine>;

/** A command's refusal by its machine, the same at every replica. */
export interface Refusal {
  readonly code: ErrorCode;
  readonly message: string;
}

/** At most one of `resolve` and `reject` is called. A withdrawn call ignores both. */
export interface Call {
  readonly machine: string;
  readonly kind: 'command' | 'query';
  readonly bytes: Buffer;
  /** Set by the service once the command has left this member, and so may take effect. */
  sent: boolean;
  /** Set by the caller when it has stopped waiting. A command that was not sent by then never is. */
  withdrawn: boolean;
  resolve(result: Result): void;
  reject(error: QuorateError): void;
}

export interface ReplicationHost {
  readonly machines: MachineFactories;
  /** A machine emitted an event. */
  event(machine: string, event: unknown): void;
  /** The leader, or this member's readiness, may have changed. */
  statusChanged(): void;
}

/** State machines on top of consensus, with each channel's calls taking effect once and in order. */
export interface Replication {
  /** Call once, while the stack is built. */
  attach(host: ReplicationHost): void;
  /** Throws if the call is too large, or too much is waiting. */
  call(call: Call): void;
  /** This member's copy, which may be behind. A snapshot install replaces it, so do not keep it. */
  local(machine: string): Machine | undefined;
  /** Whether a leader is known, and this member has caught up and has a session. */
  isReady(): boolean;
  /** For a member that has stopped: hands back the calls that have not ended. */
  abandon(): Call[];
}
