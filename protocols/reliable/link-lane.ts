import { sameAddress } from '../../lib/core/address.js';
import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import type { Discovery } from '../../lib/core/services/discovery.js';
import type { Link } from '../../lib/core/services/delivery.js';
import { Conversation, type Header, type UnicastContext } from './conversation.js';

/** A name stays with its process for this long after the process was last heard. */
const CLAIM_MS = 2000;
/** A peer that acknowledges nothing for this long is given up, so that nothing is kept for the dead. */
export const GIVE_UP_MS = 5000;
const SEARCH_INTERVAL_MS = 500;
/** Nothing tells us of the death of a peer that we send nothing to. So only this many silent ones outside the view are kept. */
const MAX_ABSENT_PEERS = 16;

interface Binding {
  readonly conversation: Conversation;
  heardAt: number;
}

/** Reliable FIFO to a durable name, whatever the view. Every loss is announced as a `link-reset`. */
export class LinkLane implements Link {
  readonly #bindings = new Map<string, Binding>();
  #lastStream = 0;
  #searchedAt = -Infinity;
  readonly #sweepSoon: () => void;

  constructor(
    private readonly context: UnicastContext,
    private readonly discovery: Discovery,
  ) {
    this.#sweepSoon = context.stack.whileBusy(GIVE_UP_MS, () => this.#forgetAbsent());
  }

  peer(name: string): Member | undefined {
    const { stack } = this.context;
    const peer = this.#bindings.get(name)?.conversation.peer;
    if (peer || stack.env.clock.now() - this.#searchedAt < SEARCH_INTERVAL_MS) return peer;
    this.#searchedAt = stack.env.clock.now();
    this.meet(stack.view?.members ?? []);
    this.discovery.search();
    return this.#bindings.get(name)?.conversation.peer;
  }

  peers(): Member[] {
    return Array.from(this.#bindings.values(), ({ conversation }) => conversation.peer);
  }

  /** Discovery need not list every member, and the view may know the others. */
  meet(members: readonly Member[]): void {
    for (const member of members) if (!this.#bindings.has(member.name)) this.accepts(member);
    this.#sweepSoon();
  }

  accepts(member: Member): boolean {
    const { stack } = this.context;
    if (member.name === stack.name) return false;
    const now = stack.env.clock.now();
    const binding = this.#bindings.get(member.name);
    if (binding?.conversation.peer.id === member.id) {
      binding.heardAt = now;
      return true;
    }
    if (
      binding &&
      now - binding.heardAt < CLAIM_MS &&
      !sameAddress(binding.conversation.peer.address, member.address)
    ) {
      return false;
    }
    const conversation = new Conversation(this.context, member, 'link', {
      outgoing: ++this.#lastStream,
      incoming: 0,
    });
    this.#bindings.set(member.name, { conversation, heardAt: now });
    this.#announceReset(member);
    this.#sweepSoon();
    return true;
  }

  hasRoom(name: string): boolean {
    return this.#bindings.get(name)?.conversation.outgoing.window.hasRoom ?? false;
  }

  send(to: Member, message: Message): void {
    this.#conversationWith(to)?.send(message);
  }

  receive(message: Message, header: Header): void {
    const { sender } = message;
    const conversation = this.accepts(sender) ? this.#conversationWith(sender) : undefined;
    if (!conversation) return;

    if (header.type === 'reset') {
      if (header.stream !== conversation.outgoing.stream) return;
      conversation.restartOutgoing(++this.#lastStream);
      return this.#announceReset(sender);
    }
    if (header.type !== 'ack') {
      const previous = conversation.incoming.stream;
      if (header.stream < previous) return;
      if (header.stream > previous) conversation.restartIncoming(header.stream);
      if (header.stream > previous && previous > 0) this.#announceReset(sender);
      if (header.base > conversation.incoming.window.received) {
        return this.context.stack.send(sender, 'urgent', { type: 'reset', stream: header.stream });
      }
    }
    conversation.receive(message, header);
  }

  forget(member: Member): void {
    if (!this.#conversationWith(member)) return;
    this.#bindings.delete(member.name);
    this.#announceReset(member);
  }

  tick(): boolean {
    let busy = false;
    const giveUpTicks = GIVE_UP_MS / this.context.options.xmit_interval;
    for (const { conversation } of this.#bindings.values()) {
      if (conversation.tick()) busy = true;
      if (conversation.outgoing.window.ticksWithoutProgress > giveUpTicks + 3 * conversation.roundTripTicks)
        this.forget(conversation.peer);
    }
    return busy;
  }

  /** True while too many are left, which have been heard lately. */
  #forgetAbsent(): boolean {
    const { view, env } = this.context.stack;
    const present = new Set(view?.members.map(({ id }) => id));
    const surplus = [...this.#bindings.values()]
      .filter(({ conversation }) => !present.has(conversation.peer.id))
      .sort((a, b) => b.heardAt - a.heardAt)
      .slice(MAX_ABSENT_PEERS);
    const silent = surplus.filter(({ heardAt }) => env.clock.now() - heardAt > GIVE_UP_MS);
    for (const { conversation } of silent) this.forget(conversation.peer);
    return silent.length < surplus.length;
  }

  #conversationWith({ id, name }: Member): Conversation | undefined {
    const conversation = this.#bindings.get(name)?.conversation;
    return conversation?.peer.id === id ? conversation : undefined;
  }

  /** Deferred, because a layer above may be in the middle of calling us. */
  #announceReset({ name }: Member): void {
    const { stack } = this.context;
    stack.env.clock.atTurnEnd(() => stack.notify({ type: 'link-reset', name }));
  }
}
