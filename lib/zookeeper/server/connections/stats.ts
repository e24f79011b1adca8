import type { Request } from './request.js';

/** What the four-letter words report of a connection, or of all together. Times are in milliseconds. */
export class Stats {
  received = 0;
  sent = 0;
  minLatency = 0;
  maxLatency = 0;
  lastLatency = 0;
  last: { readonly type: number; readonly xid: number; readonly at: number } | undefined;
  #answers = 0;
  #totalLatency = 0;

  get averageLatency(): number {
    return this.#answers && this.#totalLatency / this.#answers;
  }

  add({ count, oldest, newest, receivedAtSum }: Answers, now: number): void {
    if (!newest) return;
    this.lastLatency = now - newest.receivedAt;
    this.minLatency = this.#answers === 0 ? this.lastLatency : Math.min(this.minLatency, this.lastLatency);
    this.maxLatency = Math.max(this.maxLatency, now - oldest);
    this.#answers += count;
    this.#totalLatency += count * now - receivedAtSum;
    this.last = { type: newest.type, xid: newest.xid, at: now };
  }

  reset(): void {
    this.received = this.sent = this.minLatency = this.maxLatency = this.lastLatency = 0;
    this.#answers = this.#totalLatency = 0;
    this.last = undefined;
  }
}

interface Answers {
  count: number;
  oldest: number;
  newest: Request | undefined;
  receivedAtSum: number;
}

/** Counts for a connection and for its server. The clock is read once for all replies that leave together. */
export class ConnectionStats {
  readonly own = new Stats();
  readonly #answers: Answers = { count: 0, oldest: 0, newest: undefined, receivedAtSum: 0 };

  constructor(private readonly total: Stats) {}

  received(): void {
    this.own.received++;
    this.total.received++;
  }

  answered(request: Request): void {
    const answers = this.#answers;
    if (answers.count++ === 0) answers.oldest = request.receivedAt;
    answers.newest = request;
    answers.receivedAtSum += request.receivedAt;
  }

  sent(frames: number, now: number): void {
    const answers = this.#answers;
    for (const stats of [this.own, this.total]) {
      stats.sent += frames;
      stats.add(answers, now);
    }
    answers.count = answers.receivedAtSum = 0;
    answers.newest = undefined;
  }
}
