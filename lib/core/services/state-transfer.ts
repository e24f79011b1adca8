import type { QuorateError } from '../errors.js';

/** Where a provider's state goes. No message or view reaches the application until it has ended. */
export interface StateOutlet {
  /** False once the transfer has ended, for whatever reason. */
  readonly isOpen: boolean;
  /** The application has finished with all that it has been delivered. */
  begin(): void;
  /** Calls `ready` when there is room for another chunk, or the transfer has ended. */
  write(chunk: Buffer, ready: () => void): void;
  /** With `problem`, the member that asked is told that it failed. */
  end(problem?: string): void;
}

/** One attempt to take in a state, as the layer feeds it. */
export interface StateInlet {
  chunk(bytes: Buffer): void;
  end(): void;
  /** The provider is lost. Another attempt may follow. */
  abort(): void;
}

/** The application's replies to the layer, within one attempt. */
export interface StateProgress {
  /** From here on the old state is gone. */
  replacing(): void;
  consumed(chunk: Buffer): void;
  installed(): void;
  failed(error: QuorateError): void;
}

/** The application's side of state transfer. */
export interface StateHost {
  /** Called between two deliveries: the state must reflect all before, and none after. */
  provide(outlet: StateOutlet): void;
  receive(progress: StateProgress): StateInlet;
}

export interface StateTransfer {
  /** Call once, while the stack is built. The first view is then held back until the state is in. */
  attach(host: StateHost): void;
  /** Replaces the state with that of an older member. `done` gets false if no older member has one. */
  fetch(done: (outcome: boolean | QuorateError) => void): void;
}
