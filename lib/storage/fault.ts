import { diskFailure } from './errors.js';

/** The first failure of the log or the ballot stops both: after a failed sync, a later one proves nothing. */
export class Fault {
  readonly #directory: string;
  readonly #report: (error: unknown) => void;
  #happened = false;

  constructor(directory: string, report: (error: unknown) => void) {
    this.#directory = directory;
    this.#report = report;
  }

  get happened(): boolean {
    return this.#happened;
  }

  diskFailed(error: unknown): void {
    this.#raise(diskFailure(this.#directory, error));
  }

  /** Tells the protocol that something is durable, unless there has been a failure. */
  notify(callback: () => void): void {
    if (this.#happened) return;
    try {
      callback();
    } catch (error) {
      this.#raise(error);
    }
  }

  #raise(error: unknown): void {
    if (this.#happened) return;
    this.#happened = true;
    this.#report(error);
  }
}
