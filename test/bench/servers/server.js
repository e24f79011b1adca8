// The files beside this one export contenders: `{ system, peer?, missing?(), version?(), withMembers(settings, use) }`.
// Their members answer `role` and `write`, and `use` gets them before they serve.
import { spawn } from 'node:child_process';

const LOG_TAIL_CHARS = 2000;

/** A server's process. Its calls go to the methods of `client`, which reaches it over the network. */
export class Server {
  #child;
  #client;
  #closed;
  #log = '';

  constructor([program, ...args], client) {
    // A secret in the caller's environment would encrypt the traffic of our servers alone.
    const env = { ...process.env, QUORATE_SECRET: undefined };
    this.#child = spawn(program, args, { env, stdio: ['ignore', 'pipe', 'pipe'] });
    this.#client = client;
    this.#closed = new Promise((resolve) => this.#child.on('close', resolve));
    const note = (text) => (this.#log = `${this.#log}${text}`.slice(-LOG_TAIL_CHARS));
    this.#child.stdout.on('data', note);
    this.#child.stderr.on('data', note);
    this.#child.on('error', note);
  }

  get pid() {
    return this.#child.pid;
  }

  async call(method, ...args) {
    if ((this.#child.exitCode ?? this.#child.signalCode) !== null)
      throw new Error(`Process ${this.pid} has ended. Its last output:\n${this.#log}`);
    return this.#client[method](...args);
  }

  async stop() {
    this.#child.kill('SIGTERM');
    await this.#closed;
  }

  async kill() {
    this.#child.kill('SIGKILL');
    await this.#closed;
  }
}
