import { expect } from 'chai';
import { RepairCopies } from '../../../protocols/reliable/windows/repair-copies.js';

const messageOf = (bytes, fill) => ({ lane: 'group', count: 1, payload: Buffer.alloc(bytes, fill) });

describe('RepairCopies', () => {
  for (const bytes of [600, 1024, 1300, 60_000, 250_000])
    it(`use the memory of a copy of ${bytes} bytes again, once it has been released`, () => {
      const copies = new RepairCopies(() => undefined);
      const [first, second] = [copies.copyOf(messageOf(bytes, 1)), copies.copyOf(messageOf(bytes, 2))];
      expect(first.payload.buffer.byteLength).to.be.below(2 * bytes);
      copies.release(first);
      const third = copies.copyOf(messageOf(bytes - 1, 3));
      expect(third.payload.buffer).to.equal(first.payload.buffer);
      expect(second.payload.equals(Buffer.alloc(bytes, 2))).to.be.true;
      expect(third.payload.equals(Buffer.alloc(bytes - 1, 3))).to.be.true;
    });

  it('let go of memory that is no longer asked for', () => {
    let isTicking = false;
    const copies = new RepairCopies(() => (isTicking = true));
    const first = copies.copyOf(messageOf(60_000, 1));
    copies.release(first);
    for (let ticks = 0; isTicking; isTicking = copies.tick()) expect(++ticks).to.be.below(20);
    expect(copies.copyOf(messageOf(60_000, 2)).payload.buffer).not.to.equal(first.payload.buffer);
  });

  it('let go of what a burst took, while a trickle goes on', () => {
    const copies = new RepairCopies(() => undefined);
    const burst = () => Array.from({ length: 100 }, () => copies.copyOf(messageOf(1000, 1)));
    const first = burst();
    for (const copy of first) copies.release(copy);
    for (let ticks = 0; ticks < 30; ticks++) {
      copies.release(copies.copyOf(messageOf(1000, 2)));
      copies.tick();
    }
    const blocks = new Set(first.map(({ payload }) => payload.buffer));
    expect(burst().filter(({ payload }) => blocks.has(payload.buffer))).to.have.length(1);
  });
});
