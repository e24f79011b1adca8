import { Buffer } from 'node:buffer';
import { defineLayer } from '../../lib/core/layer.js';
import { limits } from '../../lib/core/limits.js';
import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import { option } from '../../lib/core/options.js';
import type { BatchSizes } from '../../lib/wire/batch.js';
import { MulticastRate } from './multicast-rate.js';

/** Room for the headers of all layers. With more than is typical, a message takes two packets, which does no harm. */
const TYPICAL_HEADER_BYTES = 128;
const MAX_HEADER_BYTES = 4096;
/** Larger fragments cost less for each byte. But on a slow link, one could take longer than a receiver is waited for. */
const DEFAULT_BYTES = { usual: 60_000, fast: 250_000 };

interface Reassembly {
  readonly sender: Member;
  readonly onLink: boolean;
  readonly parts: Buffer[];
  bytes: number;
}

export const frag = defineLayer(
  {
    name: 'FRAG',
    summary: 'Splits large messages into fragments, and reassembles them at the receiver.',
    options: {
      frag_size: option
        .size({ min: 256 })
        .optional()
        .describe(
          'The largest payload that is sent without splitting. It is also the size of a batch. By default it is 60,000 bytes, and 250,000 for multicasts while they flow at over 32 MB/s. The transport may lower it.',
        ),
    },
    header: { fragment: { offset: 'long', total: 'long' } },
    everywhere: true,
    requires: ['transport', 'multicast', 'unicast'],
    provides: ['fragmentation'],
  },
  (stack, options) => {
    const transport = stack.service('transport');
    let rate = new MulticastRate();
    const sizeOr = (defaultBytes: number): number =>
      Math.min(
        options.frag_size ?? defaultBytes,
        transport.packetBytes - TYPICAL_HEADER_BYTES,
        transport.maxMessageBytes - MAX_HEADER_BYTES,
      );
    const fragmentation = {
      get fragmentBytes(): number {
        return sizeOr(DEFAULT_BYTES.usual);
      },
      get multicastBytes(): number {
        return sizeOr(rate.isFast ? DEFAULT_BYTES.fast : DEFAULT_BYTES.usual);
      },
    } satisfies BatchSizes;
    // Each stream below is FIFO, so it has at most one unfinished message.
    const reassemblies = new Map<string, Reassembly>();
    const streamOf = ({ sender, lane, to }: Message): string =>
      lane === 'link' ? `link ${sender.name}` : `${to ? 'unicast' : 'multicast'} ${sender.id}`;

    function split(message: Message, fragmentBytes: number): void {
      const total = message.payload.length;
      for (let offset = 0; offset < total; offset += fragmentBytes) {
        const payload = message.payload.subarray(offset, offset + fragmentBytes);
        // The last fragment carries the whole message's count and headers.
        const isLast = offset + fragmentBytes >= total;
        const part = isLast ? { ...message, payload } : { ...message, payload, count: 0, headers: undefined };
        stack.down(part, { type: 'fragment', offset, total });
      }
    }

    return {
      services: { fragmentation },
      down(message) {
        const { to, lane, payload } = message;
        const isMulticast = !to && lane === 'group';
        if (isMulticast) rate.add(payload.length, stack.env.clock.now());
        const bytes = isMulticast ? fragmentation.multicastBytes : fragmentation.fragmentBytes;
        if (payload.length <= bytes || lane === 'urgent') stack.down(message);
        else split(message, bytes);
      },
      up(message, { offset, total }) {
        if (total > limits.payloadBytes) return stack.drop('a fragment of a message past the size limit');
        const { sender, lane, payload } = message;
        const stream = streamOf(message);
        if (offset === 0) reassemblies.set(stream, { sender, onLink: lane === 'link', parts: [], bytes: 0 });
        const reassembly = reassemblies.get(stream);
        // The earlier fragments were lost in a link reset.
        if (reassembly?.bytes !== offset || reassembly.sender.id !== sender.id) return;
        reassembly.parts.push(payload);
        reassembly.bytes += payload.length;
        if (reassembly.bytes < total) return;
        reassemblies.delete(stream);
        stack.up({ ...message, payload: Buffer.concat(reassembly.parts) });
      },
      view({ together }) {
        rate = new MulticastRate();
        const stayed = new Set(together.map(({ id }) => id));
        for (const [stream, { sender, onLink }] of reassemblies) {
          if (!onLink && !stayed.has(sender.id)) reassemblies.delete(stream);
        }
      },
      notice(notice) {
        // When a link gives up on a silent peer, no `disconnected` notice comes.
        if (
          notice.type === 'link-reset' &&
          !stack
            .serviceIfAny('link')
            ?.peers()
            .some(({ name }) => name === notice.name)
        )
          reassemblies.delete(`link ${notice.name}`);
        if (
          notice.type === 'disconnected' &&
          reassemblies.get(`link ${notice.member.name}`)?.sender.id === notice.member.id
        ) {
          reassemblies.delete(`link ${notice.member.name}`);
        }
      },
    };
  },
);
