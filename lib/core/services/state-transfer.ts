import type { QuorateError } from '../errors.js';

/** The stream to which a provider writes its state. No message or view reaches the application until it has ended. */
export interface StateOutlet {
  /** False once the transfer has ended, for whatever reason. */
  readonly isOpen: boolean;
  /** Starts the transfer. Call it once the application has processed everything that was delivered to it. */
  begin(): void;
  /** Sends a chunk. Calls `ready` when there is room for another, or the transfer has ended. */
  write(chunk: Buffer, ready: () => void): void;
  /** Ends the transfer. With `problem`, the requester is told that it failed. */
  end(problem?: string): void;
}

/** Receives the state in one attempt. The layer calls these methods. */
export interface StateInlet {
  /** The next chunk has arrived. */
  chunk(bytes: Buffer): void;
  /** All of the state has arrived. */
  end(): void;
  /** The attempt is over, as when the provider is lost. Another attempt may follow. */
  abort(): void;
}

/** How the application reports its progress in one attempt to receive the state. */
export interface StateProgress {
  /** The application has begun to replace its state, so the old one is gone. */
  replacing(): void;
  /** The application has processed a chunk, so the provider may send more. */
  consumed(chunk: Buffer): void;
  /** The new state is in place. */
  installed(): void;
  /** The application could not take the state. */
  failed(error: QuorateError): void;
}

/** The application's side of state transfer. */
export interface StateHost {
  /**
   * Writes the state to `outlet`. It is called between two deliveries, and the state must include all earlier ones and
   * no later ones.
   */
  provide(outlet: StateOutlet): void;
  /** Begins an attempt to receive a state. */
  receive(progress: StateProgress): StateInlet;
}

/** Copies the application's state from an older member, from STATE_TRANSFER. */
export interface StateTransfer {
  /**
   * Registers the application. Call it once, while the stack is built. The first view is then held back until the state
   * has arrived.
   */
  attach(host: StateHost): void;
  /** Replaces the state with that of an older member. `done` gets false if no older member has one. */
  fetch(done: (outcome: boolean | QuorateError) => void): void;
}
