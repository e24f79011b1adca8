import { isIP } from 'node:net';
import { sameAddress, type Address } from '../../lib/core/address.js';
import type { DatagramSocket, MulticastGroup } from '../../lib/core/env.js';
import { messageOf, QuorateError } from '../../lib/core/errors.js';
import { isLargeView } from '../../lib/core/group-size.js';
import type { StackBase } from '../../lib/core/layer.js';
import { includesMember } from '../../lib/core/member.js';
import { UNREADABLE } from '../../lib/wire/datagram.js';
import { openFrame } from '../../lib/wire/frame.js';
import { controlFrame, decodeControl, helloFrom, whyRefuse } from '../../lib/wire/handshake.js';
import { keysOf } from '../../lib/wire/keys.js';
import { SALT_BYTES, Sealer, Unsealer } from '../../lib/wire/seal.js';

const RECEIVE_BUFFER_BYTES = 256 * 1024;

/**
 * Multicasts this member's address on a UDP socket of its own. A member that hears it sends a discovery request through
 * the transport, unless the two are in one large view already.
 */
export class MulticastAnnouncer {
  readonly #opening: Promise<DatagramSocket>;
  readonly #sealer: Sealer | undefined;
  readonly #unsealer: Unsealer | undefined;
  #socket: DatagramSocket | undefined;

  constructor(
    private readonly stack: StackBase,
    private readonly group: MulticastGroup,
    private readonly heard: (address: Address) => void,
  ) {
    const { boundIp, secrets, isProtected } = stack.service('transport');
    const keys = secrets.map(keysOf);
    if (keys[0]) {
      this.#sealer = new Sealer(keys[0], stack.env.random.bytes(SALT_BYTES));
      this.#unsealer = new Unsealer(keys);
    } else if (isProtected) {
      throw new QuorateError(
        'INSECURE_BIND',
        'Certificates cannot protect the multicasts of PING. Set a secret beside them, or list the hosts.',
      );
    }
    const address = { host: boundIp, port: 0 };
    this.#opening = stack.env.network.bind(
      { address, group, receiveBufferBytes: RECEIVE_BUFFER_BYTES },
      {
        datagram: (bytes, fromIp) => this.#receive(bytes, fromIp),
        error: (error) => stack.drop(`an announcement to the multicast group: ${messageOf(error)}`),
      },
    );
    stack.whenDone(this.#opening, (socket) => {
      this.#socket = socket;
      this.announce();
    });
  }

  announce(): void {
    const frame = controlFrame(helloFrom(this.stack.self, { cluster: this.stack.cluster }));
    this.#socket?.send(this.group.address, this.#sealer?.seal(frame) ?? frame);
  }

  async close(): Promise<void> {
    // A failure to open has already stopped the member.
    await (await this.#opening.catch(() => undefined))?.close();
  }

  #receive(bytes: Buffer, fromIp: string): void {
    const { stack } = this;
    const transport = stack.service('transport');
    const unsealed = this.#unsealer?.unseal(bytes);
    if (typeof unsealed === 'string') return stack.drop(`a datagram from ${fromIp} that ${unsealed}`);
    // A replay that we have not seen before does no harm: it makes us dial a former member's address, once.
    if (unsealed && !unsealed.origin.admit(unsealed.counter)) return;
    const body = openFrame(unsealed?.frame ?? bytes);
    const hello = body && decodeControl(body);
    if (hello?.type !== 'hello') return stack.drop(UNREADABLE);
    const refusal = whyRefuse(hello, { cluster: stack.cluster });
    if (refusal) return stack.drop(refusal);
    if (isLargeView(stack.view) && includesMember(stack.view.members, hello.member)) return;
    const { address } = hello.member;
    const isUsable = [fromIp, address.host].every((ip) => isIP(ip) && !transport.whyUnreachable(ip));
    if (isUsable && !sameAddress(address, stack.self.address)) this.heard(address);
  }
}
