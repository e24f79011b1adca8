const REDRAW_MS = 100;

export const sizeText = (bytes: number): string =>
  bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;

/** Counts bytes on one line of a terminal, and prints nothing anywhere else. */
export class Progress {
  bytes = 0;
  #drawnAt = -Infinity;

  constructor(
    private readonly doing: string,
    private readonly totalBytes = 0,
  ) {}

  add(bytes: number): void {
    this.bytes += bytes;
    if (performance.now() - this.#drawnAt < REDRAW_MS) return;
    this.#drawnAt = performance.now();
    const share = this.totalBytes > 0 ? ` (${Math.floor((100 * this.bytes) / this.totalBytes)}%)` : '';
    this.#draw(`${this.doing}: ${sizeText(this.bytes)}${share}`);
  }

  end(): void {
    this.#draw('');
  }

  #draw(line: string): void {
    if (process.stderr.isTTY) process.stderr.write(`\r${line}\x1b[K`);
  }
}
