import type { StackBase } from '../../../lib/core/layer.js';
import { frozenMember, type Member } from '../../../lib/core/member.js';
import type { Message } from '../../../lib/core/message.js';
import { ANYONE, recipientTagOf, UNREADABLE, unwrap } from '../../../lib/wire/datagram.js';
import { openFrame } from '../../../lib/wire/frame.js';
import { decodeControl, whyRefuse } from '../../../lib/wire/handshake.js';
import { decodeMessage } from '../../../lib/wire/message.js';
import type { ClusterFilter } from '../endpoint/cluster-filter.js';
import type { UdpSeal } from './udp-seal.js';

/** Beyond twice the size of the view. Most of the rest have left. */
const SPARE_SENDERS = 32;

/** Checks each datagram as a handshake would check a connection, and passes its message up. */
export class UdpReceiver {
  /** By the bytes of their hello, which is then decoded only once. */
  readonly #senders = new Map<string, Member>();
  readonly #ownTag: number;

  constructor(
    private readonly stack: StackBase,
    private readonly clusterFilter: ClusterFilter,
    private readonly seal: UdpSeal | undefined,
    private readonly received: (message: Message) => void,
  ) {
    this.#ownTag = recipientTagOf(stack.self);
  }

  receive(datagram: Buffer, fromIp: string): void {
    const { stack, seal } = this;
    const unsealed = seal?.unseal(datagram, fromIp);
    if (seal && !unsealed) return;
    const body = unsealed ? openFrame(unsealed.frame, 'cipher') : openFrame(datagram, 'checksum');
    const unwrapped = body && unwrap(body);
    if (!unwrapped) return stack.drop(UNREADABLE);
    const { helloBytes, recipientTag } = unwrapped;
    const sender = this.#senderOf(helloBytes);
    // Our own multicasts come back, because other members on this machine must get them.
    if (!sender || sender.id === stack.self.id || (recipientTag !== ANYONE && recipientTag !== this.#ownTag))
      return;
    const { message } = unwrapped;
    if (!seal || !unsealed) return this.#deliver(message, sender);
    const control = decodeControl(message);
    if (control) seal.onControl(unsealed, sender, control);
    else seal.admit(unsealed, sender, () => this.#deliver(message, sender));
  }

  #deliver(bytes: Buffer, sender: Member): void {
    const { stack } = this;
    const message = decodeMessage(bytes, sender, stack.self);
    if (message) this.received(message);
    else stack.drop('a malformed message');
  }

  #senderOf(helloBytes: Buffer): Member | undefined {
    const key = helloBytes.toString('latin1');
    const known = this.#senders.get(key);
    if (known) return known;
    const hello = decodeControl(helloBytes);
    if (hello?.type === 'hello' && this.clusterFilter.isOtherClusterOnSharedPorts(hello)) return undefined;
    const refusal =
      hello?.type === 'hello'
        ? whyRefuse(hello, this.clusterFilter.scope)
        : 'a datagram that does not say who sent it';
    if (refusal) this.stack.drop(refusal);
    if (refusal || hello?.type !== 'hello') return undefined;
    if (this.#senders.size >= SPARE_SENDERS + 2 * (this.stack.view?.members.length ?? 0))
      this.#senders.clear();
    const sender = frozenMember(hello.member);
    this.#senders.set(key, sender);
    return sender;
  }
}
