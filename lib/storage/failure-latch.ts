import { diskFailure } from './errors.js';

/** The first failure of the log or the ballot stops both: after a failed sync, a later one proves nothing. */
export class FailureLatch {
  readonly #directory: string;
  readonly #report: (error: unknown) => void;
  #hasFailed = false;

  constructor(directory: string, report: (error: unknown) => void) {
    this.#directory = directory;
    this.#report = report;
  }

  get hasFailed(): boolean {
    return this.#hasFailed;
  }

  diskFailed(error: unknown): void {
    this.#raise(diskFailure(this.#directory, error));
  }

  /** Tells the protocol that something is durable, unless there has been a failure. */
  notify(callback: () => void): void {
    if (this.#hasFailed) return;
    try {
      callback();
    } catch (error) {
      this.#raise(error);
    }
  }

  #raise(error: unknown): void {
    if (this.#hasFailed) return;
    this.#hasFailed = true;
    this.#report(error);
  }
}
