import { Queue } from '../../../util/queue.js';
import type { Output } from './output.js';
import type { Request } from './request.js';

/** What all connections of a server have in flight. */
export interface Outstanding {
  requests: number;
  bytes: number;
}

type Answer<Owner> = (request: Request, owner: Owner) => void;

/**
 * The unanswered requests of one connection. REPLICA reports each batch of writes right after it is applied and before
 * the next, and `advance` then runs the reads behind it. So a read sees its earlier writes, and not its later ones.
 */
export class RequestQueue<Owner> {
  readonly #queue = new Queue<Request>();
  #writes = 0;
  #answer: Answer<Owner> | undefined;

  constructor(
    private readonly owner: Owner,
    private readonly output: Output,
    private readonly outstanding: Outstanding,
  ) {}

  get length(): number {
    return this.#queue.length;
  }

  get writes(): number {
    return this.#writes;
  }

  get reads(): number {
    return this.#queue.length - this.#writes;
  }

  /** Whether a snapshot, which skips many writes at once, could take a read past a write that came after it. */
  get hasReadBeforeWrite(): boolean {
    const requests = [...this.#queue];
    return requests.some((request, index) => request.isWrite && requests[index - 1]?.isWrite === false);
  }

  add(request: Request, answer: Answer<Owner>): void {
    if (this.#queue.length === 0 && !request.isPending) return answer(request, this.owner);
    this.#answer = answer;
    this.#queue.push(request);
    this.#count(request, 1);
  }

  /** Reads wait for a client that is slow to take its replies, unless a write is behind them. */
  advance(): void {
    for (let next; (next = this.#queue.at(0)) && !next.isPending;) {
      if (this.#writes === 0 && this.output.isBackedUp) return;
      this.#queue.shift();
      this.#count(next, -1);
      this.#answer?.(next, this.owner);
    }
  }

  clear(): Request[] {
    const requests = this.#queue.takeAll();
    for (const request of requests) this.#count(request, -1);
    return requests;
  }

  #count({ isWrite, size }: Request, sign: 1 | -1): void {
    if (isWrite) this.#writes += sign;
    this.outstanding.requests += sign;
    this.outstanding.bytes += sign * size;
  }
}
