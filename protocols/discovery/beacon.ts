import { isIP } from 'node:net';
import { sameAddress, type Address } from '../../lib/core/address.js';
import type { DatagramSocket, MulticastGroup } from '../../lib/core/env.js';
import { messageOf } from '../../lib/core/errors.js';
import type { StackBase } from '../../lib/core/layer.js';
import { openFrame } from '../../lib/wire/frame.js';
import { controlFrame, decodeControl, helloFrom, whyRefuse } from '../../lib/wire/handshake.js';

const RECEIVE_BUFFER_BYTES = 256 * 1024;

/** Calls out on a multicast group of its own. Whoever hears it gets in touch through the transport. */
export class Beacon {
  readonly #opening: Promise<DatagramSocket>;
  #socket: DatagramSocket | undefined;

  constructor(
    private readonly stack: StackBase,
    private readonly group: MulticastGroup,
    private readonly heard: (address: Address) => void,
  ) {
    const address = { host: stack.service('transport').boundIp, port: 0 };
    this.#opening = stack.env.network.bind(
      { address, group, receiveBufferBytes: RECEIVE_BUFFER_BYTES },
      {
        datagram: (bytes, fromIp) => this.#receive(bytes, fromIp),
        error: (error) => stack.drop(`a call to the multicast group: ${messageOf(error)}`),
      },
    );
    stack.whenDone(this.#opening, (socket) => {
      this.#socket = socket;
      this.call();
    });
  }

  call(): void {
    this.#socket?.send(this.group.address, controlFrame(helloFrom(this.stack.self, this.stack.cluster)));
  }

  async close(): Promise<void> {
    // A failure to open has already stopped the member.
    await (await this.#opening.catch(() => undefined))?.close();
  }

  #receive(bytes: Buffer, fromIp: string): void {
    const { stack } = this;
    const transport = stack.service('transport');
    const body = openFrame(bytes);
    const hello = body && decodeControl(body);
    if (hello?.type !== 'hello') return stack.drop("a datagram that is damaged, or not Quorate's");
    const refusal = whyRefuse(hello, stack.cluster);
    if (refusal) return stack.drop(refusal);
    const { address } = hello.member;
    const isUsable = [fromIp, address.host].every((ip) => isIP(ip) && !transport.whyUnreachable(ip));
    if (isUsable && !sameAddress(address, stack.self.address)) this.heard(address);
  }
}
