import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import type { View } from '../../lib/core/view.js';
import type { Header, PeerStreams, UnicastStack } from './peer-streams.js';
import { isBlockedTooLong, type WindowOptions } from './windows/options.js';

/**
 * Unicasts among the members of a view. The streams between two members last as long as the two move from view to view
 * together, and are numbered after the first such view. So both ends know the number without a handshake, and traffic
 * from before a split is never taken for new.
 */
export class GroupLane {
  #streamsByMember = new Map<string, PeerStreams>();
  #drained: (() => void) | undefined;

  constructor(
    private readonly stack: Pick<UnicastStack, 'notify'>,
    private readonly options: WindowOptions,
    private readonly startTicks: () => void,
    private readonly newStreams: (peer: Member, viewNumber: number) => PeerStreams,
  ) {}

  view({ number, members, together }: View): void {
    const kept = new Map(together.map(({ id }) => [id, this.#streamsByMember.get(id)]));
    this.#streamsByMember = new Map(
      members.map((member) => [member.id, kept.get(member.id) ?? this.newStreams(member, number)]),
    );
    if (this.#drained) this.startTicks();
  }

  hasRoom(to: Member): boolean {
    return this.#streamsByMember.get(to.id)?.outgoing.window.hasRoom ?? true;
  }

  send(to: Member, message: Message): void {
    this.#streamsByMember.get(to.id)?.send(message);
  }

  /** A message from a member that is not in our view yet is ignored. The sender retransmits it. */
  receive(message: Message, header: Header<'data' | 'probe' | 'ack'>): void {
    this.#streamsByMember.get(message.sender.id)?.receive(message, header);
    if (header.type === 'ack') this.#checkDrained();
  }

  drain(done: () => void): void {
    this.#drained = done;
    for (const streams of this.#streamsByMember.values()) streams.probe();
    this.#checkDrained();
  }

  tick(): boolean {
    let busy = false;
    for (const streams of this.#streamsByMember.values()) {
      if (streams.tick()) busy = true;
      if (isBlockedTooLong(streams.outgoing.window, this.options, streams.roundTripTicks)) {
        this.stack.notify({ type: 'obstructing', member: streams.peer });
      }
    }
    this.#checkDrained();
    return busy;
  }

  #checkDrained(): void {
    const done = this.#drained;
    if (!done || [...this.#streamsByMember.values()].some(({ outgoing }) => !outgoing.window.isEmpty)) return;
    this.#drained = undefined;
    done();
  }
}
