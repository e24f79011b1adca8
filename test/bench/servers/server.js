// The files beside this one export contenders: `{ system, peer?, missing?(), version?(), withMembers(settings, use) }`.
// Their members answer `role` and `write`, and `use` gets them before they serve.
import { Child } from '../child.js';

/** A server's process. Its calls go to the methods of `client`, which reaches it over the network. */
export class Server extends Child {
  #client;

  constructor(command, client) {
    super(command);
    this.#client = client;
  }

  async call(method, ...args) {
    if (this.hasEnded) throw await this.failureOf(method);
    return this.#client[method](...args);
  }
}
