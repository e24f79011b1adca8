import type { LayerDefinition } from '../core/layer.js';
import type { Member } from '../core/member.js';
import type { Lane, Message } from '../core/message.js';
import type { AnyVariant } from '../core/schema.js';
import { headerCodecOf } from '../wire/header.js';
import { decodeMessage } from '../wire/message.js';

/** A layer's header: the name of its variant, and its fields. */
export type PacketHeader = AnyVariant;

/**
 * Sees each packet as it is sent. Return true to take the packet off the network. It is then lost, unless you call its
 * `deliver` later.
 */
export type Interceptor = (packet: Packet) => unknown;

const NOBODY: Member = { id: '', name: '', address: { host: '', port: 0 } };

/** One message on its way between two simulated members. */
export class Packet {
  #message: Message | undefined;
  /** The last header that was decoded, since several interceptors may ask for the same one. */
  #latest: { layer: string; header: PacketHeader | undefined } | undefined;

  constructor(
    /** The name of the member that sent it. */
    readonly from: string,
    /** The name of the member that it is sent to. */
    readonly to: string,
    /** The size of its frame. */
    readonly bytes: number,
    private readonly body: Buffer,
    private readonly layers: ReadonlyMap<number, LayerDefinition>,
    /** Delivers it now, whatever the network's faults. Call it again to deliver a duplicate. */
    readonly deliver: () => void,
  ) {}

  get #decoded(): Message {
    return (this.#message ??= decodeMessage(this.body, NOBODY, NOBODY) as Message);
  }

  /** The lane that it travels on. */
  get lane(): Lane {
    return this.#decoded.lane;
  }

  /** How many of the application's messages it holds. */
  get count(): number {
    return this.#decoded.count;
  }

  /** The name of its final recipient. That is `to`, unless `to` is only asked to relay it. */
  get recipient(): string {
    return this.#relay?.target.name ?? this.to;
  }

  get #relay(): { target: { name: string }; hops: number } | undefined {
    const { headers } = this.#decoded;
    const definition = headers && this.layers.get(headers.layerId);
    const header = definition?.provides?.includes('transport') && this.#headerOf(definition.name);
    return header && header.type === 'relay' ? (header as never) : undefined;
  }

  /**
   * The header that a layer, such as `'RAFT'`, put on it. Undefined if there is none, or if `from` is only relaying the
   * message.
   */
  header(layer: string): PacketHeader | undefined {
    const header = this.#headerOf(layer);
    return header && this.#relay?.hops ? undefined : header;
  }

  #headerOf(layer: string): PacketHeader | undefined {
    for (let header = this.#decoded.headers; header; header = header.above) {
      const definition = this.layers.get(header.layerId);
      if (definition?.name !== layer) continue;
      if (this.#latest?.layer !== layer)
        this.#latest = { layer, header: headerCodecOf(definition)?.decode(header.body) };
      return this.#latest.header;
    }
    return undefined;
  }
}
