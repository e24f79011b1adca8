import { diskFailure } from './errors.js';

/**
 * Reports the first failure of the log or of a record file, and from then on lets nothing be reported as durable. After
 * a failed sync, a later successful one proves nothing.
 */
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

  /** Runs a callback that reports something as durable, unless there has been a failure. */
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
