import { spawn } from 'node:child_process';

const LOG_TAIL_CHARS = 2000;

/** A secret in the caller's environment would encrypt our traffic in every row, and no peer's. */
export const childEnvironment = () => ({ ...process.env, QUORATE_SECRET: undefined });

/** A child process, and the last of what it printed. */
export class Child {
  #process;
  #closed;
  #log = '';

  constructor([program, ...args]) {
    this.#process = spawn(program, args, { env: childEnvironment() });
    this.#closed = new Promise((resolve) => this.#process.on('close', resolve));
    const note = (text) => (this.#log = `${this.#log}${text}`.slice(-LOG_TAIL_CHARS));
    this.#process.stdout.on('data', note);
    this.#process.stderr.on('data', note);
    this.#process.stdin.on('error', note);
    this.#process.on('error', note);
  }

  get pid() {
    return this.#process.pid;
  }

  get stdin() {
    return this.#process.stdin;
  }

  get stdout() {
    return this.#process.stdout;
  }

  get hasEnded() {
    return (this.#process.exitCode ?? this.#process.signalCode) !== null;
  }

  /** Once the process has ended, the error for a call of `method` that it did not answer. */
  async failureOf(method) {
    await this.#closed;
    return new Error(
      `Process ${this.pid} ended without an answer to ${method}.\nIts last output:\n${this.#log}`,
    );
  }

  stop() {
    return this.#end('SIGTERM');
  }

  kill() {
    return this.#end('SIGKILL');
  }

  async #end(signal) {
    this.#process.kill(signal);
    await this.#closed;
  }
}
