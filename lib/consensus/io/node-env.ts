import type { Logger, Random } from '../../core/env.js';
import type { StackBase } from '../../core/layer.js';
import { Supervisor } from '../../core/supervisor.js';
import type { Clock, Timer } from '../../util/clock.js';
import { every, oncePerTurn } from '../../util/timing.js';

/**
 * Time, randomness and logging for one node. A member that discards its log starts a new node, so `stop` ends every
 * timer and callback of the old one.
 */
export class NodeEnv {
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
  readonly #supervisor: Supervisor;

  /** `explain` may replace an error that stops the member with one that has better advice. */
  constructor(
    private readonly stack: Pick<StackBase, 'env' | 'log' | 'whenDone' | 'drop' | 'fail'>,
    private readonly explain = (error: unknown): unknown => error,
  ) {
    this.#supervisor = new Supervisor(stack.env, (error) => this.fail(error));
    this.clock = this.#supervisor.env.clock;
    this.random = stack.env.random;
    this.logger = stack.log;
  }

  /** Runs a callback from the disk, unless the node has stopped. If the callback throws, the member stops. */
  run(input: () => void): void {
    this.#supervisor.run(input);
  }

  every(intervalMs: number, tick: () => void): Timer {
    return every(this.clock, intervalMs, tick);
  }

  oncePerTurn(action: () => void): () => void {
    return oncePerTurn(this.clock, action);
  }

  whenDone<T>(
    work: Promise<T>,
    done: (value: T) => void,
    failed = (error: unknown) => this.fail(error),
  ): void {
    this.stack.whenDone(
      work,
      (value) => this.run(() => done(value)),
      (error) => this.run(() => failed(error)),
    );
  }

  /** Counts a message that was malformed or foreign. */
  drop(reason: string): void {
    this.stack.drop(reason);
  }

  /** Stops the whole member. */
  fail(error: unknown): void {
    this.stack.fail(this.explain(error));
  }

  stop(): void {
    this.#supervisor.stop();
  }
}
