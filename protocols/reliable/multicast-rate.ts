/** Several times the default window, so that filling an empty window does not pass for speed. */
const FAST_BYTES = 16_000_000;
const PERIOD_MS = 500;

/**
 * Tells whether multicasts have lately flowed at over 32 MB/s. The send window holds a sender to the pace of the slowest
 * receiver, so every link in the view is then at least that fast.
 */
export class MulticastRate {
  isFast = false;
  #bytes = 0;
  #since = -Infinity;

  /** A message counts only when the next one is sent, since that shows that the window has made room. */
  add(bytes: number, now: number): void {
    const isLate = now - this.#since > PERIOD_MS;
    if (isLate || this.#bytes >= FAST_BYTES) {
      this.isFast = !isLate;
      this.#bytes = 0;
      this.#since = now;
    }
    this.#bytes += bytes;
  }
}
