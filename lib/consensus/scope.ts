import type { Env, Logger } from '../core/env.js';
import type { Timer } from '../util/clock.js';
import type { StackBase } from '../core/layer.js';
import { Supervisor } from '../core/supervisor.js';
import { every, oncePerTurn } from '../util/timing.js';

/** One life of a member's consensus. When its log is discarded, its timers and callbacks end with it. */
export class Scope {
  readonly env: Env;
  readonly log: Logger;
  readonly #supervisor: Supervisor;

  constructor(private readonly stack: StackBase) {
    this.#supervisor = new Supervisor(stack.env, (error) => stack.fail(error));
    this.env = this.#supervisor.env;
    this.log = stack.log;
  }

  run(input: () => void): void {
    this.#supervisor.run(input);
  }

  every(intervalMs: number, tick: () => void): Timer {
    return every(this.env.clock, intervalMs, tick);
  }

  oncePerTurn(action: () => void): () => void {
    return oncePerTurn(this.env.clock, action);
  }

  whenDone<T>(
    work: Promise<T>,
    done: (value: T) => void,
    failed = (error: unknown) => this.stack.fail(error),
  ): void {
    this.stack.whenDone(
      work,
      (value) => this.run(() => done(value)),
      (error) => this.run(() => failed(error)),
    );
  }

  drop(reason: string): void {
    this.stack.drop(reason);
  }

  end(): void {
    this.#supervisor.stop();
  }
}
