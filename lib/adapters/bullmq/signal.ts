import type { Connection } from './connection.js';

/** Remembers that the machine has notified a subject, so that a notice between a look and a wait is not lost. */
export class Signal {
  readonly stop: () => void;
  #isRaised = false;
  readonly #waiters = new Set<() => void>();

  constructor(
    private readonly connection: Pick<Connection, 'handle' | 'sleep'>,
    subject: string,
  ) {
    this.stop = connection.handle.onNotify(subject, () => {
      this.#isRaised = true;
      for (const wake of this.#waiters) wake();
    });
  }

  /** Whether there has been a notice since the last wait. */
  async wait(ms: number): Promise<boolean> {
    if (!this.#isRaised) {
      let waiter!: () => void;
      await this.connection.sleep(ms, (wake) => this.#waiters.add((waiter = wake)));
      this.#waiters.delete(waiter);
    }
    const wasRaised = this.#isRaised;
    this.#isRaised = false;
    return wasRaised;
  }
}
