import { NO_BYTES } from '../../../lib/core/message.js';
import { NO_MACHINE, type Call } from '../../../lib/core/services/replication.js';

/** Lets all clients share one read index in each turn. It is an empty read of the member's own, which is resent as any is. */
export class ReadBarrier {
  #waiting: (() => void)[] = [];

  constructor(
    private readonly call: (call: Call) => void,
    /** Asks for a call of `flush`. */
    private readonly flushSoon: () => void,
  ) {}

  /** Calls back once this member has every write that was acknowledged before the call. */
  wait(done: () => void): void {
    this.#waiting.push(done);
    this.flushSoon();
  }

  flush(): void {
    const waiting = this.#waiting;
    if (waiting.length === 0) return;
    this.#waiting = [];
    this.call({
      machine: NO_MACHINE,
      kind: 'query',
      bytes: NO_BYTES,
      idempotencyKey: undefined,
      sent: false,
      withdrawn: false,
      resolve: () => waiting.forEach((done) => done()),
      // With any other error the member has stopped, and has hung up on its clients.
      reject: ({ code }) => code === 'READ_OVERTAKEN' && waiting.forEach((done) => this.wait(done)),
    });
  }

  clear(): void {
    this.#waiting = [];
  }
}
