import { expect } from 'chai';
import fc from 'fast-check';
import { builtIns } from '../../lib/built-in.js';
import { memberSchema } from '../../lib/core/member.js';
import { BatchReader, BatchWriter, ENTRY_PREFIX_BYTES, isBatchOf } from '../../lib/wire/batch.js';
import { envelopeOf, unwrap } from '../../lib/wire/datagram.js';
import {
  FRAME_PREFIX_BYTES,
  FrameReader,
  MAX_FRAME_BODY_BYTES,
  openFrame,
  sealFrame,
} from '../../lib/wire/frame.js';
import { decodeControl, encodeControl, helloFrom, whyRefuse } from '../../lib/wire/handshake.js';
import { headerCodecOf } from '../../lib/wire/header.js';
import { decodeMessage, messageFrame } from '../../lib/wire/message.js';
import { bytes, spoilt, survives, valuesOf, variantsOf } from './support.js';

const framed = (body) => sealFrame(Buffer.concat([Buffer.alloc(FRAME_PREFIX_BYTES), body]))[0];
const bodyOf = (message) => Buffer.concat(messageFrame(message)).subarray(FRAME_PREFIX_BYTES);
const hellos = valuesOf(memberSchema).map((member) => helloFrom(member, { cluster: 'shop' }));

describe('bad input on the wire', () => {
  it('frames: a stream gives only bodies that were framed in it, however it is cut', () => {
    const streams = fc.array(bytes(), { maxLength: 4 }).map((bodies) => Buffer.concat(bodies.map(framed)));
    return survives(fc.tuple(spoilt(streams), fc.integer({ min: 1, max: 50 })), ([stream, step]) => {
      const reader = new FrameReader(MAX_FRAME_BODY_BYTES);
      const frames = [];
      for (let at = 0; at < stream.length; at += step)
        if (reader.push(stream.subarray(at, at + step), (body) => frames.push(framed(body)))) break;
      const read = Buffer.concat(frames);
      expect(read).to.eql(stream.subarray(0, read.length));
      if (openFrame(stream)) expect(read).to.eql(stream);
    });
  });

  it('messages: what decodes encodes to the same bytes', () => {
    const header = fc.record({ layerId: fc.nat(), version: fc.nat(255), body: bytes(8) });
    const bodies = fc.tuple(fc.array(header, { maxLength: 3 }), bytes(8)).map(([headers, payload]) =>
      bodyOf({
        lane: 'link',
        count: 1,
        payload,
        headers: headers.reduce((above, each) => ({ ...each, above }), undefined),
      }),
    );
    return survives(spoilt(bodies), (body) => {
      const message = decodeMessage(body, {}, {});
      if (message) expect(bodyOf(message)).to.eql(body);
    });
  });

  it('batches: one that passes the check is exactly its entries', () => {
    const batches = fc.array(bytes(12), { maxLength: 3 }).map((entries) => {
      const writer = new BatchWriter(1000);
      for (const entry of entries) writer.add(1, entry);
      return writer.take();
    });
    return survives(spoilt(batches), (batch) => {
      for (const count of [0, 1, 2, 3, 2 ** 32 - 1].filter((count) => isBatchOf(batch, count, 4))) {
        const reader = new BatchReader(batch);
        const sizes = Array.from({ length: count }, () => ENTRY_PREFIX_BYTES + reader.next().length);
        expect([sizes.reduce((sum, size) => sum + size, 0), reader.next()]).to.eql([batch.length, undefined]);
      }
    });
  });

  it('handshake controls', () =>
    survives(spoilt(hellos.map(encodeControl)), (body) => {
      const control = decodeControl(body);
      if (control?.type === 'hello' && !whyRefuse(control, { cluster: 'shop' }))
        expect(control.member.address.port).to.be.within(1, 65_535);
    }));

  it('datagram envelopes', () =>
    survives(spoilt(hellos.map((hello) => envelopeOf(hello, 7))), (body) =>
      decodeControl(unwrap(body)?.helloBytes ?? body),
    ));

  for (const layer of builtIns.layers.filter(({ header }) => header)) {
    it(`the header of ${layer.name}`, () => {
      const codec = headerCodecOf(layer);
      return survives(
        spoilt(variantsOf(layer.header).map(codec.encode)),
        (body) => {
          const header = codec.decode(body);
          if (header) expect(layer.header).to.have.property(header.type);
        },
        2,
      );
    });
  }
});
