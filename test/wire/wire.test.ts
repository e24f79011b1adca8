import { crc32 } from 'node:zlib';
import { expect } from 'chai';
import fc from 'fast-check';
import { BatchReader, BatchWriter, isBatchOf } from '../../lib/wire/batch.js';
import { variantCodec } from '../../lib/wire/codec.js';
import { FrameReader, openFrame, sealFrame } from '../../lib/wire/frame.js';
import { GMAC_FROM_BYTES } from '../../lib/wire/frame-checksum.js';
import { decodeMessage, messageFrame } from '../../lib/wire/message.js';

const check = (...arbitrariesAndTest) =>
  fc.assert(fc.property(...arbitrariesAndTest), { seed: 1, numRuns: 300 });
const bytes = (maxLength) => fc.uint8Array({ maxLength, size: 'max' }).map((array) => Buffer.from(array));
const [sender, receiver] = [{ id: 's' }, { id: 'r' }];

const messages = fc
  .record({
    to: fc.constantFrom(receiver, undefined),
    lane: fc.constantFrom('group', 'link', 'urgent'),
    count: fc.nat(),
    headers: fc.array(fc.record({ layerId: fc.nat(), version: fc.nat(255), body: bytes(20) }), {
      maxLength: 4,
    }),
    payload: bytes(3000),
  })
  .map((fields) => ({
    ...fields,
    sender,
    headers: fields.headers.reduce((above, header) => ({ ...header, above }), undefined),
  }));

function readAll(stream, chunkSizes) {
  const reader = new FrameReader(10_000);
  const bodies = [];
  for (let at = 0, turn = 0; at < stream.length;) {
    const chunk = Buffer.from(stream.subarray(at, (at += chunkSizes[turn++ % chunkSizes.length])));
    const problem = reader.push(chunk, (body) => bodies.push(body));
    // As a socket's next read would.
    chunk.fill(0xaa);
    if (problem) return { bodies, problem };
  }
  return { bodies };
}

describe('frames', () => {
  const chunkSizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 9000 })), {
    minLength: 1,
  });

  it('carry messages through any cutting of the stream', () =>
    check(fc.array(messages, { maxLength: 4 }), chunkSizes, (sent, sizes) => {
      const { bodies } = readAll(Buffer.concat(sent.flatMap((message) => messageFrame(message))), sizes);
      expect(bodies.map((body) => decodeMessage(body, sender, receiver))).to.eql(sent);
    }));

  it('never yield a body after a bit has flipped', () =>
    check(messages, fc.nat(), (message, bit) => {
      const stream = Buffer.concat(messageFrame(message));
      stream[(bit >> 3) % stream.length] ^= 1 << (bit & 7);
      expect(readAll(stream, [100]).bodies).to.eql([]);
    }));

  it('are refused by their length alone when past the limit', () => {
    expect(readAll(Buffer.from([255, 255, 255, 127, 0, 0, 0, 0]), [3]).problem).to.include('size limit');
  });

  it('decode to nothing when cut short inside their headers', () =>
    check(messages, fc.nat(), (message, cut) => {
      const body = Buffer.concat(messageFrame({ ...message, payload: Buffer.alloc(0) })).subarray(8);
      expect(decodeMessage(body.subarray(0, cut % body.length), sender, receiver)).to.be.undefined;
    }));
});

describe('long frames', () => {
  const lengths = fc.integer({ min: GMAC_FROM_BYTES - 20, max: GMAC_FROM_BYTES + 40 });
  const bodyOf = (length) => Buffer.alloc(length, 'the quick brown fox');
  const frameOf = (body, cut, guard) =>
    Buffer.concat(
      sealFrame(Buffer.concat([Buffer.alloc(8), body.subarray(0, cut)]), body.subarray(cut), guard),
    );

  it('open wherever their two parts meet, and not after a bit has flipped', () =>
    check(lengths, fc.integer({ min: 1, max: 100 }), fc.nat(), (length, cut, bit) => {
      const frame = frameOf(bodyOf(length), cut, 'checksum');
      expect(openFrame(frame, 'checksum').equals(bodyOf(length))).to.be.true;
      frame[(bit >> 3) % frame.length] ^= 1 << (bit & 7);
      expect(openFrame(frame, 'checksum')).to.be.undefined;
      new FrameReader(2 ** 20, 'checksum').push(frame, () => expect.fail('A damaged frame was read.'));
    }));

  it('have CRC-32 unless they go between members, since backups are made of them', () => {
    const body = bodyOf(100_000);
    expect(frameOf(body, 10).readUInt32LE(4)).to.equal(crc32(body));
    expect(frameOf(body, 10, 'checksum').readUInt32LE(4)).not.to.equal(crc32(body));
  });

  it('get no checksum under a cipher, like short ones, and open only there', () => {
    for (const length of [100, GMAC_FROM_BYTES - 1, 100_000]) {
      const frame = frameOf(bodyOf(length), 10, 'cipher');
      expect(frame.readUInt32LE(4)).to.equal(0);
      expect(openFrame(frame, 'cipher')).to.have.length(length);
      expect(openFrame(frame, 'checksum')).to.be.undefined;
    }
  });
});

describe('batches', () => {
  it('keep their entries whole, stay within their size, and outlive later batches', () =>
    check(fc.array(fc.tuple(fc.nat(3), bytes(1500), fc.boolean()), { size: 'medium' }), (entries) => {
      const writer = new BatchWriter(1200);
      const batches = [];
      const take = () => batches.push({ count: writer.count, batch: writer.take() });
      for (const [tag, entry, endsTurn] of entries) {
        if (!writer.fits(entry.length)) take();
        writer.add(tag, entry);
        if (endsTurn) take();
      }
      take();
      const read = batches.flatMap(({ count, batch }) => {
        expect([isBatchOf(batch, count, 4), isBatchOf(batch, count + 1, 4)]).to.eql([true, false]);
        expect(count === 1 || batch.length <= 1200).to.be.true;
        const reader = new BatchReader(batch);
        return Array.from({ length: count }, () => [reader.next(), reader.tag].reverse());
      });
      expect(read).to.eql(entries.map(([tag, entry]) => [tag, entry]));
    }));
});

describe('header codecs', () => {
  const codec = variantCodec({ empty: {}, list: { items: [{ name: 'string' }], data: 'bytes' } });

  it('round-trip values of any size', () =>
    check(fc.array(fc.string()), bytes(10_000), (names, data) => {
      const value = { type: 'list', items: names.map((name) => ({ name })), data };
      expect(JSON.stringify(codec.decode(codec.encode(value)))).to.equal(JSON.stringify(value));
    }));

  it('refuse a huge count, an unknown variant and trailing bytes', () => {
    for (const bad of [[1, 0, 0xfe, 0xff, 0xff, 0xff, 0xff, 0x7f], [2], [], [0, 0, 0]]) {
      expect(codec.decode(Buffer.from(bad))).to.be.undefined;
    }
  });
});
