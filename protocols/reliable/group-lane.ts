import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import type { View } from '../../lib/core/view.js';
import { Conversation, type Header, type UnicastContext } from './conversation.js';
import { isObstructed } from './options.js';

/**
 * Unicasts among the members of a view. Two members' streams last as long as the two pass together from
 * view to view, and bear the number of the view in which that began. Both ends know it with no handshake,
 * and traffic from before a separation can never be taken for new.
 */
export class GroupLane {
  #conversations = new Map<string, Conversation>();
  #drained: (() => void) | undefined;

  constructor(private readonly context: UnicastContext) {}

  view({ number, members, together }: View): void {
    const kept = new Map(together.map(({ id }) => [id, this.#conversations.get(id)]));
    const begin = (member: Member): Conversation =>
      new Conversation(this.context, member, 'group', { outgoing: number, incoming: number });
    this.#conversations = new Map(members.map((member) => [member.id, kept.get(member.id) ?? begin(member)]));
    if (this.#drained) this.context.startTicks();
  }

  hasRoom(to: Member): boolean {
    return this.#conversations.get(to.id)?.outgoing.window.hasRoom ?? true;
  }

  send(to: Member, message: Message): void {
    this.#conversations.get(to.id)?.send(message);
  }

  /** What comes from a member that is not in our view yet is sent again once it is. */
  receive(message: Message, header: Header<'data' | 'probe' | 'ack'>): void {
    this.#conversations.get(message.sender.id)?.receive(message, header);
    if (header.type === 'ack') this.#checkDrained();
  }

  drain(done: () => void): void {
    this.#drained = done;
    for (const conversation of this.#conversations.values()) conversation.probe();
    this.#checkDrained();
  }

  tick(): boolean {
    let busy = false;
    for (const conversation of this.#conversations.values()) {
      if (conversation.tick()) busy = true;
      if (isObstructed(conversation.outgoing.window, this.context.options, conversation.roundTripTicks)) {
        this.context.stack.notify({ type: 'obstructing', member: conversation.peer });
      }
    }
    this.#checkDrained();
    return busy;
  }

  #checkDrained(): void {
    const done = this.#drained;
    if (!done || [...this.#conversations.values()].some(({ outgoing }) => !outgoing.window.isEmpty)) return;
    this.#drained = undefined;
    done();
  }
}
