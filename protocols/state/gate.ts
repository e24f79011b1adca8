import type { Message } from '../../lib/core/message.js';
import { Queue } from '../../lib/core/queue.js';
import type { View } from '../../lib/core/view.js';
import { costOf, type Position, type StateStack } from './header.js';

const START: Position = { viewId: '', viewNumber: 0, counts: [] };

/** Counts the multicasts that go up, and holds all messages and views back while the state must stand still. */
export class Gate {
  heldBytes = 0;
  #held: Queue<Message | View> | undefined;
  /** The last view that went up. */
  #view: View | undefined;
  #ranks = new Map<string, number>();
  #counts: number[] = [];
  /** What a fetched state already reflects. It can be ahead of what has arrived here. */
  #covered = START;

  constructor(private readonly stack: StateStack) {}

  get isShut(): boolean {
    return this.#held !== undefined;
  }

  get position(): Position {
    return this.#view
      ? { viewId: this.#view.id, viewNumber: this.#view.number, counts: [...this.#counts] }
      : START;
  }

  /** Whether the state reflects all up to there, and is exactly what `position` says. */
  hasReached(wanted: Position): boolean {
    return [wanted, this.#covered].every(({ viewId, viewNumber, counts }) =>
      viewId === this.#view?.id
        ? counts.every((count, rank) => count <= (this.#counts[rank] ?? count))
        : viewNumber <= (this.#view?.number ?? 0),
    );
  }

  shut(): void {
    this.#held ??= new Queue();
  }

  /** `covered` is given if the state has been replaced. */
  open(covered = this.#covered): void {
    const held = this.#held ?? [];
    this.#held = undefined;
    this.heldBytes = 0;
    this.#covered = covered;
    for (const item of held) {
      if ('payload' in item) this.message(item);
      else if (this.view(item)) this.stack.passView(item);
    }
  }

  message(message: Message): void {
    if (this.#held) {
      this.#held.push(message);
      this.heldBytes += costOf(message.payload);
    } else if (message.to || !this.#isCovered(this.#ranks.get(message.sender.id) ?? 0))
      this.stack.up(message);
  }

  /** False if it is held. */
  view(view: View): boolean {
    if (this.#held) {
      this.#held.push(view);
      return false;
    }
    this.#view = view;
    this.#ranks = new Map(view.members.map(({ id }, rank) => [id, rank]));
    this.#counts = view.members.map(() => 0);
    return true;
  }

  /** Counts one more multicast from that rank. */
  #isCovered(rank: number): boolean {
    const ordinal = (this.#counts[rank] = (this.#counts[rank] ?? 0) + 1);
    const { viewId, viewNumber, counts } = this.#covered;
    return this.#view?.id === viewId
      ? ordinal <= (counts[rank] ?? 0)
      : (this.#view?.number ?? 0) < viewNumber;
  }
}
