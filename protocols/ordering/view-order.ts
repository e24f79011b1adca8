import { limits } from '../../lib/core/limits.js';
import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import { Queue } from '../../lib/util/queue.js';
import { Ring } from '../../lib/util/ring.js';
import type { View } from '../../lib/core/view.js';

export const costOf = (message: Message): number => message.payload.length + limits.itemOverheadBytes;

interface Sender {
  readonly rank: number;
  readonly waiting: Ring<Message>;
  bytes: number;
}

/** One view's multicasts that have arrived, and the order in which the sequencer wants them delivered. */
export class ViewOrder {
  readonly #senders: readonly Sender[];
  readonly #sendersById: ReadonlyMap<string, Sender>;
  /** The ranks of the senders, in delivery order. Each sender's own messages are FIFO already. */
  readonly #order = new Queue<number>();

  constructor(
    readonly view: View,
    private readonly deliver: (message: Message) => void,
  ) {
    this.#senders = view.members.map((_, rank) => ({ rank, waiting: new Ring(), bytes: 0 }));
    this.#sendersById = new Map(view.members.map(({ id }, rank) => [id, this.#senders[rank] as Sender]));
  }

  get mostBytesFromOne(): number {
    return this.#senders.reduce((most, { bytes }) => Math.max(most, bytes), 0);
  }

  /** The member whose message is next in the order, and has not arrived. */
  get awaited(): Member | undefined {
    return this.view.members[this.#order.at(0) ?? -1];
  }

  /** Returns the rank of its sender. */
  add(message: Message): number {
    const sender = this.#sendersById.get(message.sender.id) as Sender;
    sender.waiting.push(message);
    sender.bytes += costOf(message);
    this.#deliverInOrder();
    return sender.rank;
  }

  addOrder(ranks: readonly number[]): void {
    for (const rank of ranks) if (this.#senders[rank]) this.#order.push(rank);
    this.#deliverInOrder();
  }

  /**
   * Delivers the rest when the view ends. Members that go on together hold the same messages and the same order, so one
   * rule gives them the same result: skip places whose message nobody has, then go by the senders' ranks.
   */
  finish(): void {
    for (const rank of this.#order.takeAll()) this.#deliverNext(this.#senders[rank] as Sender);
    for (const sender of this.#senders) while (this.#deliverNext(sender));
  }

  #deliverInOrder(): void {
    while (this.#order.length > 0 && this.#deliverNext(this.#senders[this.#order.at(0) as number] as Sender))
      this.#order.shift();
  }

  #deliverNext(sender: Sender): boolean {
    const message = sender.waiting.shift();
    if (!message) return false;
    sender.bytes -= costOf(message);
    this.deliver(message);
    return true;
  }
}
