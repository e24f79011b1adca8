import type { Timer } from '../../lib/util/clock.js';
import type { Member } from '../../lib/core/member.js';
import type { StateOutlet } from '../../lib/core/services/state-transfer.js';
import { costOf, TIMEOUT_TICKS, type MulticastDigest, type StateStack } from './header.js';

export interface TransferOptions {
  readonly window_size: number;
  readonly timeout: number;
}

/** Sends our state to one member, no faster than that member consumes it. */
export class OutgoingTransfer implements StateOutlet {
  isOpen = true;
  hasBegun = false;
  /** Called if the application becomes ready only after this transfer has ended. */
  onLateBegin: (() => void) | undefined;
  #unconsumedBytes = 0;
  #ready: (() => void) | undefined;
  #idleTicks = 0;
  readonly #timer: Timer;

  constructor(
    private readonly stack: StateStack,
    readonly to: Member,
    readonly id: number,
    private readonly options: TransferOptions,
    private readonly digest: MulticastDigest,
    private readonly ended: () => void,
  ) {
    // Our own deliveries wait for this stream, so a stuck one must not last.
    this.#timer = stack.every(options.timeout / TIMEOUT_TICKS, () => {
      if (++this.#idleTicks <= TIMEOUT_TICKS) return;
      const stuck = this.#ready ? '"set" took no chunk' : '"get" gave no chunk';
      this.end(
        `${this.hasBegun ? stuck : 'a loop over messages() stayed busy'} for ${options.timeout} ms, which is STATE_TRANSFER's timeout`,
      );
    });
  }

  begin(): void {
    if (!this.isOpen) return this.onLateBegin?.();
    this.hasBegun = true;
    this.stack.send(this.to, 'group', { type: 'start', id: this.id, digest: this.digest });
  }

  write(chunk: Buffer, ready: () => void): void {
    if (!this.isOpen) return ready();
    this.stack.send(this.to, 'group', { type: 'chunk', id: this.id }, chunk);
    this.#ready = ready;
    this.credit(-costOf(chunk));
  }

  credit(bytes: number): void {
    this.#idleTicks = 0;
    this.#unconsumedBytes -= bytes;
    if (this.#unconsumedBytes < this.options.window_size) this.#wake();
  }

  end(problem?: string): void {
    if (!this.isOpen) return;
    const { id } = this;
    this.stack.send(
      this.to,
      'group',
      problem === undefined ? { type: 'end', id } : { type: 'failed', id, problem },
    );
    this.cancel();
  }

  cancel(): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.#timer.cancel();
    this.#wake();
    this.ended();
  }

  #wake(): void {
    const ready = this.#ready;
    this.#ready = undefined;
    ready?.();
  }
}
