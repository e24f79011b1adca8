import { Buffer } from 'node:buffer';
import { crc32 } from 'node:zlib';
import type { Member } from '../core/member.js';
import { lanes, type HeaderChain, type Message } from '../core/message.js';
import { viewOf } from '../util/buffer-view.js';
import type { FrameGuard } from './frame-checksum.js';
import { FRAME_PREFIX_BYTES, sealFrame } from './frame.js';

/*
 * A message's frame body:
 *   u8 flags (the lane, and MULTICAST), u32 count, u8 number of headers,
 *   for each header, lowest layer first: u32 layer id, u8 version, u32 length, Avro body,
 *   the payload.
 * The transport knows the sender. A body that starts with CONTROL is the transport's own.
 */

export const CONTROL = 0xff;
const MULTICAST = 0x04;
const FIXED_BYTES = 6;
const HEADER_PREFIX_BYTES = 9;

/** Below this size, one copy costs less than a second checksum call and a second write. */
const INLINE_PAYLOAD_BYTES = 2048;

/** Ids come from names, so that members agree on them with no registry. */
export const layerIdOf = (name: string): number => crc32(name);

/** `envelope` goes in front of the body. */
export function messageFrame(
  { to, lane, count, headers, payload }: Message,
  guard: FrameGuard = 'checksum',
  envelope?: Buffer,
): Buffer[] {
  const inline = payload.length <= INLINE_PAYLOAD_BYTES;
  const start = FRAME_PREFIX_BYTES + (envelope?.length ?? 0);
  let size = start + FIXED_BYTES + (inline ? payload.length : 0);
  let headerCount = 0;
  for (let header = headers; header; header = header.above) {
    size += HEADER_PREFIX_BYTES + header.body.length;
    headerCount++;
  }

  const head = Buffer.allocUnsafe(size);
  if (envelope) head.set(envelope, FRAME_PREFIX_BYTES);
  let offset = head.writeUInt8(lanes.indexOf(lane) | (to ? 0 : MULTICAST), start);
  offset = head.writeUInt32LE(count, offset);
  offset = head.writeUInt8(headerCount, offset);
  for (let header = headers; header; header = header.above) {
    offset = head.writeUInt32LE(header.layerId, offset);
    offset = head.writeUInt8(header.version, offset);
    offset = head.writeUInt32LE(header.body.length, offset);
    head.set(header.body, offset);
    offset += header.body.length;
  }
  if (!inline) return sealFrame(head, payload, guard);
  head.set(payload, offset);
  return sealFrame(head, undefined, guard);
}

/** Undefined if the body is malformed. */
export function decodeMessage(body: Buffer, sender: Member, receiver: Member): Message | undefined {
  if (body.length < FIXED_BYTES) return undefined;
  const flags = body.readUInt8(0);
  const lane = lanes[flags & ~MULTICAST];
  if (!lane) return undefined;

  let headers: HeaderChain | undefined;
  let last: { above: HeaderChain | undefined } | undefined;
  let offset = FIXED_BYTES;
  for (let left = body.readUInt8(5); left > 0; left--) {
    const start = offset + HEADER_PREFIX_BYTES;
    if (start > body.length) return undefined;
    const end = start + body.readUInt32LE(offset + 5);
    if (end > body.length) return undefined;
    const header = {
      layerId: body.readUInt32LE(offset),
      version: body.readUInt8(offset + 4),
      body: viewOf(body, start, end),
      above: undefined,
    };
    if (last) last.above = header;
    else headers = header;
    last = header;
    offset = end;
  }
  const to = flags & MULTICAST ? undefined : receiver;
  return { sender, to, lane, count: body.readUInt32LE(1), headers, payload: viewOf(body, offset) };
}
