import type { Message } from '../../lib/core/message.js';
import { Queue } from '../../lib/util/queue.js';
import type { View } from '../../lib/core/view.js';
import { costOf, type MulticastDigest, type StateStack } from './header.js';

const START: MulticastDigest = { viewId: '', viewNumber: 0, counts: [] };

/** Counts views and multicasts as they pass, to give their digest. */
class DigestCounter {
  view: View | undefined;
  #ranks = new Map<string, number>();
  #counts: number[] = [];

  get digest(): MulticastDigest {
    return this.view
      ? { viewId: this.view.id, viewNumber: this.view.number, counts: [...this.#counts] }
      : START;
  }

  enter(view: View): void {
    this.view = view;
    this.#ranks = new Map(view.members.map(({ id }, rank) => [id, rank]));
    this.#counts = view.members.map(() => 0);
  }

  /** Counts a multicast, and returns whether the given digest covers it. */
  count({ sender }: Message, { viewId, viewNumber, counts }: MulticastDigest): boolean {
    const rank = this.#ranks.get(sender.id) ?? 0;
    const ordinal = (this.#counts[rank] = (this.#counts[rank] ?? 0) + 1);
    return this.view?.id === viewId ? ordinal <= (counts[rank] ?? 0) : (this.view?.number ?? 0) < viewNumber;
  }

  hasReached({ viewId, viewNumber, counts }: MulticastDigest): boolean {
    if (viewId !== this.view?.id) return viewNumber <= (this.view?.number ?? 0);
    return counts.every((count, rank) => count <= (this.#counts[rank] ?? count));
  }
}

/** Holds back all messages and views while the state is read or replaced, and counts the multicasts that pass. */
export class Barrier {
  heldBytes = 0;
  #held: Queue<Message | View> | undefined;
  readonly #arrived = new DigestCounter();
  readonly #passed = new DigestCounter();
  /** What a fetched state already reflects. */
  #covered = START;

  constructor(private readonly stack: StateStack) {}

  get isClosed(): boolean {
    return this.#held !== undefined;
  }

  /** What has been delivered to the application. */
  get digest(): MulticastDigest {
    return this.#passed.digest;
  }

  hasReached(digest: MulticastDigest): boolean {
    return this.#passed.hasReached(digest);
  }

  /** Whether everything in the digest has arrived from below, even if it is still held. */
  hasReceived(digest: MulticastDigest): boolean {
    return this.#arrived.hasReached(digest);
  }

  close(): void {
    this.#held ??= new Queue();
  }

  /** `covered` is given if the state has been replaced. */
  open(covered = this.#covered): void {
    const held = this.#held ?? [];
    this.#held = undefined;
    this.heldBytes = 0;
    this.#covered = covered;
    for (const item of held) {
      if ('payload' in item) this.#pass(item);
      else {
        this.#passed.enter(item);
        this.stack.passView(item);
      }
    }
  }

  message(message: Message): void {
    if (!message.to) this.#arrived.count(message, START);
    if (!this.#held) return this.#pass(message);
    this.#held.push(message);
    this.heldBytes += costOf(message.payload);
  }

  view(view: View): void {
    this.#arrived.enter(view);
    if (this.#held) this.#held.push(view);
    else this.#passed.enter(view);
  }

  #pass(message: Message): void {
    const covered = !message.to && this.#passed.count(message, this.#covered);
    this.stack.up(covered ? { ...message, covered } : message);
  }
}
