import { expect } from 'chai';
import { BufferTraffic } from '../../lib/runtime/buffer-traffic.js';

const MB = 1_000_000;

function onFakeHeap({ limit = 4000 * MB, needsFiller = false } = {}) {
  const heap = {
    time: 0,
    ballasts: [],
    fills: 0,
    now: () => heap.time,
    limit: () => limit,
    holdUntilCollected(slots, collected) {
      heap.ballasts.push(slots > 0);
      heap.collect = collected;
    },
    fill: needsFiller ? () => heap.fills++ : undefined,
  };
  const traffic = new BufferTraffic(heap);
  /** Traffic, and then a full collection. */
  function cycle(megabytes, ms) {
    for (let left = megabytes; left > 0; left--) traffic.add(MB);
    heap.time += ms;
    heap.collect();
  }
  return { heap, traffic, cycle };
}

describe('BufferTraffic', () => {
  it('holds one ballast for each full collection that follows heavy traffic', () => {
    const { heap, cycle } = onFakeHeap();
    cycle(30, 50);
    cycle(30, 50);
    cycle(30, 5000);
    cycle(30, 50);
    expect(heap.ballasts).to.eql([false, true, true, false]);
  });

  it('holds none on a small heap', () => {
    const { heap, cycle } = onFakeHeap({ limit: 100 * MB });
    cycle(30, 50);
    cycle(30, 50);
    expect(heap.ballasts).to.eql([false, false]);
  });

  it('allocates nothing for the heartbeats that follow heavy traffic', () => {
    const { heap, traffic, cycle } = onFakeHeap({ needsFiller: true });
    cycle(30, 50);
    const { fills } = heap;
    for (let beat = 0; beat < 1000; beat++) traffic.add(100);
    expect([heap.ballasts, heap.fills]).to.eql([[false], fills]);
  });

  it('fills the heap in step with the traffic, but not with all of a huge buffer', () => {
    const { heap, traffic } = onFakeHeap({ needsFiller: true });
    for (let read = 0; read < 100; read++) traffic.add(8192);
    expect(heap.fills).to.equal(25);
    traffic.add(64 * MB);
    expect(heap.fills).to.equal(25 + 64);
  });
});
